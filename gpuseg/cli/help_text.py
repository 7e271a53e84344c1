"""The layout of `--help`, which is the same with every version of Typer.

Typer's own layout changes between releases, and the newer ones print Python's types, as in `--split <bool>`.
No setting turns those off for arguments or for `--help` itself, so Typer is given these classes as `cls`.
Contexts, formatters and parameters are `Any`, since they are Click's in one release and Typer's in another.
"""

import textwrap
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from .options import FIRST, option

_HELP_ALL = "--help-all"
_SHORT_HELP_EXAMPLES = 3


def _show_all(context: typer.Context, asked: bool) -> None:
    if asked:
        context.meta[_HELP_ALL] = True
        print(context.get_help())
        raise typer.Exit


# A command that takes this explains only its `FIRST` options in `--help`, and just names the others.
HelpAll = Annotated[
    bool, option(FIRST, "Explain every option.", _HELP_ALL, callback=_show_all, is_eager=True)
]


class Group(TyperGroup):
    def format_help(self, ctx: Any, formatter: Any) -> None:
        formatter.write_usage(ctx.command_path, "COMMAND ...")
        _write_description(formatter, self.help)
        with formatter.section("Commands"):
            formatter.write_dl([(name, _paragraphs(each.help)[0]) for name, each in self.commands.items()])
        _write_parameters(formatter, FIRST, self.get_params(ctx))
        _write_examples(formatter, _paragraphs(self.epilog))


class Command(TyperCommand):
    def format_help(self, ctx: Any, formatter: Any) -> None:
        parameters: list[Any] = self.get_params(ctx)
        arguments = [each for each in parameters if each.param_type_name == "argument"]
        options = [each for each in parameters if each not in arguments]
        required = [f"{each.opts[0]} {each.metavar}" for each in options if each.required]
        formatter.write_usage(ctx.command_path, " ".join([*map(_label, arguments), *required, "[OPTIONS]"]))
        _write_description(formatter, self.help)
        _write_parameters(formatter, "Arguments", arguments)
        _write_parameters(formatter, FIRST, [each for each in options if _heading(each) == FIRST])
        others, examples = [each for each in options if _heading(each) != FIRST], _paragraphs(self.epilog)
        if _HELP_ALL in ctx.meta or not any(_HELP_ALL in each.opts for each in options):
            for heading in dict.fromkeys(map(_heading, others)):
                _write_parameters(formatter, heading, [each for each in others if _heading(each) == heading])
            _write_examples(formatter, examples)
        else:
            _write_examples(formatter, examples[:_SHORT_HELP_EXAMPLES])
            with formatter.section(f"{ctx.command_path} {_HELP_ALL} explains these too"):
                _write_wrapped(formatter, " ".join(each.opts[0] for each in others))


def _heading(option: Any) -> str:
    """The option `--help` is made by Typer, and has no heading."""
    return getattr(option, "rich_help_panel", None) or FIRST


def _label(parameter: Any) -> str:
    """What one types, such as `INPUT...`, `--find WHAT` or `-q, --quiet`."""
    if parameter.param_type_name == "argument":
        return parameter.metavar + "..." * (parameter.nargs != 1)
    names = ", ".join(sorted(parameter.opts, key=len))
    return f"{names} {parameter.metavar}" if parameter.metavar else names


def _paragraphs(text: str | None) -> list[str]:
    return [" ".join(each.split()) for each in (text or "").split("\n\n")]


def _write_wrapped(formatter: Any, text: str) -> None:
    lines = textwrap.wrap(text, formatter.width - 2, break_on_hyphens=False)
    formatter.write("".join(f"  {line}\n" for line in lines))


def _write_description(formatter: Any, text: str | None) -> None:
    formatter.write_paragraph()
    for paragraph in _paragraphs(text):
        _write_wrapped(formatter, paragraph)


def _write_parameters(formatter: Any, heading: str, parameters: list[Any]) -> None:
    if rows := [(_label(each), each.help) for each in parameters]:
        with formatter.section(heading):
            formatter.write_dl(rows)


def _write_examples(formatter: Any, commands: list[str]) -> None:
    """A command is not wrapped, so that it can be copied."""
    with formatter.section("Examples" if commands[1:] else "Example"):
        formatter.write("".join(f"  {command}\n" for command in commands))
