"""The `gpuseg` command. Commands import NumPy and the rest only when they run, which keeps `--help` quick."""

import gc
from typing import Annotated, Any

import typer

from .. import __version__
from ..runs.errors import RunError
from . import compare, evaluate, fit, info, mammogram, samples, segment, terminal
from .help_text import Command, Group

# Typer does not export this class. Depending on its version, it is Click's or Typer's own copy.
_UsageError: Any = typer.BadParameter.__base__

app = typer.Typer(
    cls=Group,
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    epilog="gpuseg samples pictures && gpuseg segment pictures -o out",
)
app.command(cls=Command, epilog=segment.EXAMPLES, no_args_is_help=True)(segment.segment)
app.command(cls=Command, epilog=evaluate.EXAMPLES, no_args_is_help=True)(evaluate.evaluate)
app.command(cls=Command, epilog=compare.EXAMPLES, no_args_is_help=True)(compare.compare)
app.command(cls=Command, epilog=mammogram.EXAMPLES, no_args_is_help=True)(mammogram.mammogram)
app.command(cls=Command, epilog=fit.EXAMPLES, no_args_is_help=True)(fit.fit)
app.command(cls=Command, epilog=samples.EXAMPLES)(samples.samples)
app.command(cls=Command, epilog=info.EXAMPLES)(info.info)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"gpuseg {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    context: typer.Context,
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Masks from large collections of images, with no training and no labels."""
    terminal.command_resumes = context.invoked_subcommand in ("segment", "mammogram")


def main() -> None:
    gc.set_threshold(100_000)  # importing and compiling make many objects and little garbage
    terminal.set_up()
    try:
        # Click would expand patterns on Windows, and with other rules than those of a folder search.
        status = app(prog_name="gpuseg", standalone_mode=False, windows_expand_args=False)
    except RunError as error:
        terminal.say(f"Error: {error}")
        status = 2
    except _UsageError as error:
        if type(error).__name__ == "NoArgsIsHelpError":
            print(error.format_message())  # This is the help.
        else:
            terminal.say("Error: " + " ".join(error.format_message().replace("Value error,", "").split()))
        status = 2
    gc.freeze()  # this skips the garbage collection at exit, which would only take time
    raise SystemExit(status or 0)
