"""The least that a typer command can cost to start."""

import typer


def greet(name: str = "world") -> None:
    print(name)


if __name__ == "__main__":
    typer.run(greet)
