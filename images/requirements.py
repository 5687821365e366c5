"""Print what pyproject.toml requires, one a line, so that it installs before the source is copied.

Each argument is `build`, `runtime` or the name of an extra.
"""

import sys
import tomllib
from pathlib import Path

INIT = "dumb-init==1.2.5.post1"


def main(groups: list[str]) -> None:
    settings = tomllib.loads(Path("pyproject.toml").read_text())
    known = {
        "build": settings["build-system"]["requires"],
        "runtime": [*settings["project"]["dependencies"], INIT],
        **settings["project"]["optional-dependencies"],
    }
    for group in groups:
        if group not in known:
            sys.exit(f"images: {group!r} is not one of {', '.join(known)}")
        print(*known[group], sep="\n")


if __name__ == "__main__":
    main(sys.argv[1:])
