"""The parser's tree of groups and commands, built lazily from the table of commands."""

from collections.abc import Callable, Iterator
from dataclasses import fields
from difflib import get_close_matches
from functools import cache
from importlib import import_module
from inspect import getdoc
from typing import Annotated, Any

import typer
from typer._click import Command, Context, HelpFormatter, Parameter
from typer._click.exceptions import NoSuchOption
from typer.core import TyperArgument, TyperCommand, TyperGroup, TyperOption

from netmesh.cli import binding
from netmesh.cli.commands import COMMANDS, GROUPS
from netmesh.cli.invocation import Invocation
from netmesh.cli.options import GlobalOptions
from netmesh.cli.output import Output
from netmesh.cli.plan import Plan

PROGRAM = "net-mesh"
_NAMING_A_DIRECTORY = ("--state-dir", "--joined")
COMPLETE_VARIABLE = "_NET_MESH_COMPLETE"

# The help flag is our own, because parsing typer's would import pydantic on every run.
_SETTINGS = {"help_option_names": [], "max_content_width": 100}


class Group(TyperGroup):
    def __init__(self, words: str = "") -> None:
        own = [] if words else binding.parser_parameters(_root_options)
        super().__init__(
            name=words.rpartition(" ")[2] or PROGRAM,
            help=GROUPS[words],
            params=[*own, *global_parameters()],
            context_settings=_SETTINGS,
            rich_markup_mode=None,
            suggest_commands=False,
        )
        self._prefix = f"{words} " if words else ""

    def list_commands(self, ctx: Context) -> list[str]:
        below = (
            each.removeprefix(self._prefix) for each in COMMANDS if each.startswith(self._prefix)
        )
        return list(dict.fromkeys(each.split()[0] for each in below))

    def get_command(self, ctx: Context, cmd_name: str) -> Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        words = self._prefix + cmd_name
        return Group(words) if words in GROUPS else Leaf(words)

    def resolve_command(
        self, ctx: Context, args: list[str]
    ) -> tuple[str | None, Command | None, list[str]]:
        names = self.list_commands(ctx)
        if args[0] == "help" and self._prefix and not ctx.resilient_parsing:
            Output().write(context_of([*self._prefix.split(), *args[1:]]).get_help())
            raise typer.Exit
        if args[0] not in names and not ctx.resilient_parsing:
            ending = [each for each in COMMANDS if each.endswith(f" {args[0]}")]
            choices = get_close_matches(args[0], names) or ending or names
            ctx.fail(f"no such command {args[0]!r}; try: {', '.join(choices)}")
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: Context) -> Any:
        if not ctx._protected_args:
            ctx.fail(f"a command is needed: {', '.join(self.list_commands(ctx))}")
        return super().invoke(ctx)

    def format_options(self, ctx: Context, formatter: HelpFormatter) -> None:
        self.format_commands(ctx, formatter)
        _format_parameters(self, ctx, formatter)


class Leaf(TyperCommand):
    allow_extra_args = True  # They are refused in `parse_args`, without being quoted.

    def __init__(self, words: str) -> None:
        self._words = words
        module, _, name = COMMANDS[words].partition(":")
        self.function: Callable[..., object] = getattr(
            import_module(f"netmesh.cli.commands.{module}"), name
        )
        super().__init__(
            words.rpartition(" ")[2],
            help=getdoc(self.function),
            params=[*binding.parser_parameters(self.function), *global_parameters()],
            context_settings=_SETTINGS,
            rich_markup_mode=None,
        )

    def parse_args(self, ctx: Context, args: list[str]) -> list[str]:
        if ctx.resilient_parsing:
            return super().parse_args(ctx, args)
        try:
            extra = super().parse_args(ctx, list(self._spread(ctx, args)))
        except NoSuchOption as error:
            if error.option_name in _NAMING_A_DIRECTORY:
                flags = (name for each in self.params for name in each.opts)
                error.possibilities = [name for name in flags if name in _NAMING_A_DIRECTORY]
            raise
        if extra:
            # A stray argument is often a secret that lost its flag or its quotes.
            ctx.fail(f"{len(extra)} more argument(s) than this command takes")
        return []

    def collect_usage_pieces(self, ctx: Context) -> list[str]:
        arguments = (each for each in self.params if isinstance(each, TyperArgument))
        return ["[OPTIONS]", *map(_usage, arguments)]

    def _spread(self, ctx: Context, args: list[str]) -> Iterator[str]:
        """Rewrite `--tag a b` as `--tag a --tag b`, and never take a flag for a missing value."""
        valued = {
            name: parameter
            for parameter in self.params
            if isinstance(parameter, TyperOption) and not (parameter.is_flag or parameter.count)
            for name in parameter.opts
        }
        spreading = None
        rest = iter(args)
        for word in rest:
            if word == "--":
                yield from (word, *rest)
            elif word in valued:
                value = next(rest, "--")
                if value.startswith("--"):
                    ctx.fail(f"{word} needs a value")
                yield from (word, value)
                spreading = word if (valued[word].metavar or "").endswith("...") else None
            elif spreading and not word.startswith("-"):
                yield from (spreading, word)
            else:
                spreading = None
                yield word

    def invoke(self, ctx: Context) -> None:
        timed = binding.takes_timeout(self.function) and not ctx.params.get("inspect_target")
        invocation = Invocation(_global_options(ctx), takes_timeout=timed)
        result = binding.call(self.function, invocation, ctx.params)
        if result is not None:
            invocation.output.show(
                result.report(invocation) if isinstance(result, Plan) else result
            )

    def format_options(self, ctx: Context, formatter: HelpFormatter) -> None:
        from netmesh.cli.examples import examples_of

        with formatter.section("Examples"):
            for example in examples_of(self._words):  # Unwrapped, so that it can be copied.
                formatter.write(f"  {PROGRAM} {example}\n")
        _format_parameters(self, ctx, formatter)


def context_of(words: list[str]) -> Context:
    """The context that the help of `net-mesh WORDS` is made in."""
    ctx = Group().make_context(PROGRAM, [], resilient_parsing=True)
    for word in words:
        command = ctx.command.get_command(ctx, word) if isinstance(ctx.command, Group) else None
        if command is None:
            ctx.fail(f"no such command {word!r}")
        ctx = Context(command, parent=ctx, info_name=word)
    return ctx


@cache
def global_parameters() -> list[Parameter]:
    return [*binding.parser_parameters(GlobalOptions), *binding.parser_parameters(_help_option)]


def help_sections(command: Command, ctx: Context) -> dict[str, list[tuple[str, str]]]:
    sections: dict[str, list[tuple[str, str]]] = {
        "Arguments": [],
        "Options": [],
        "Global options": [],
    }
    for parameter in command.get_params(ctx):
        if isinstance(parameter, TyperArgument):
            sections["Arguments"].append((_usage(parameter), parameter.help or ""))
        elif record := parameter.get_help_record(ctx):
            shared = parameter in global_parameters()
            sections["Global options" if shared else "Options"].append(record)
    return {title: records for title, records in sections.items() if records}


def _usage(argument: TyperArgument) -> str:
    name = argument.display_name_raw.strip("[]")
    return name if argument.required else f"[{name}]"


def _format_parameters(command: Command, ctx: Context, formatter: HelpFormatter) -> None:
    for title, records in help_sections(command, ctx).items():
        with formatter.section(title):
            formatter.write_dl(records)


def _global_options(ctx: Context | None) -> GlobalOptions:
    """Gather the global flags from every level. The last one typed wins, and `-v` adds up."""
    values: dict[str, Any] = {}
    verbose = 0
    while ctx is not None:
        verbose += ctx.params["verbose"]
        for field in fields(GlobalOptions):
            if ctx.params[field.name] != field.default:
                values.setdefault(field.name, ctx.params[field.name])
        ctx = ctx.parent
    values["verbose"] = verbose
    return GlobalOptions(**values)


def _print_help(ctx: typer.Context, wanted: bool) -> None:
    if wanted and not ctx.resilient_parsing:
        Output().write(ctx.get_help())
        raise typer.Exit


def _help_option(
    show_help: Annotated[
        bool,
        typer.Option("--help", "-h", is_eager=True, callback=_print_help, help="Print this help."),
    ] = False,
) -> None: ...


def _print_version(ctx: typer.Context, wanted: bool) -> None:
    if wanted and not ctx.resilient_parsing:
        from netmesh.cli.commands.about import installed_version

        Output().write(f"{PROGRAM} {installed_version()}")
        raise typer.Exit


def _root_options(
    version: Annotated[
        bool,
        typer.Option(
            "--version", "-V", is_eager=True, callback=_print_version, help="Print the version."
        ),
    ] = False,
) -> None: ...
