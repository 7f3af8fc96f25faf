"""The entry point: finding the command, and turning every ending into an exit status."""

import atexit
import gc
import os
import sys
from contextlib import suppress
from importlib import import_module
from io import StringIO
lazy from difflib import get_close_matches

import click

from lmmcli import __version__
from lmmcli.cli import signals
from lmmcli.errors import LmmError, UsageError
from lmmcli.terminal import harmless, wrapped

COMMANDS = ("fit", "anova", "compare", "confint", "means", "predict", "simulate", "batch")
_BUG = 70  # the exit status for a fault of ours


class _Commands(click.Group):
    """Each command is the `command` of its own module. Without a command's name, it is `fit`."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"lmmcli.cli.{cmd_name}").command if cmd_name in COMMANDS else None

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if args[:1] == ["help"] and not os.path.exists("help"):
            args = [*args[1:2], "--help"]
        if args and args[0] not in (*COMMANDS, "--help", "-h", "--version"):
            if not ctx.resilient_parsing:
                _refuse_mistyped(args[0])
            args = ["fit", *args]
        return super().parse_args(ctx, args)


def _refuse_mistyped(word: str) -> None:
    if word.isalpha() and not os.path.exists(word):
        close = get_close_matches(word.lower(), COMMANDS, 1)
        advice = f"Did you mean {close[0]!r}?" if close else f"The commands are {', '.join(COMMANDS)}."
        raise UsageError(f"{word!r} is neither a command nor a file. {advice}")


def _hint(error: click.ClickException, args: list[str]) -> str:
    """What click's message leaves out: where a value came from, or what to do about words that no option took."""
    if (
        isinstance(error, click.BadParameter)
        and error.ctx
        and error.param
        and error.param.name in (error.ctx.default_map or ())
    ):
        return "The --spec file sets this option, unless the command line does."
    extra = "extra argument" in error.message
    if extra and args[0] not in COMMANDS and (late := [word for word in args if word in COMMANDS]):
        return f"The command comes first: lmmfit {late[0]} DATA -f FORMULA"
    if extra or (isinstance(error, click.MissingParameter) and error.param and error.param.name == "formula"):
        return "Give one DATA, and the formula in quotes, as in -f 'y ~ x + (1 | group)'."
    return ""


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="\b\nExample:\n  lmmfit sleepstudy.csv -f 'Reaction ~ Days + (Days | Subject)'",
)
@click.version_option(__version__, prog_name="lmmfit")
def main() -> None:
    """Fit linear mixed models with lme4's formulas.

    `lmmfit DATA -f FORMULA` is short for `lmmfit fit DATA -f FORMULA`. `lmmfit COMMAND --help` lists a
    command's options.
    """


def _complain(message: str) -> None:
    """A log gets the message on one line. Further lines point into a formula, so they are never wrapped."""
    first, *rest = f"Error: {message}".split("\n")
    print(wrapped(first) if sys.stderr.isatty() else harmless(first), *map(harmless, rest), sep="\n", file=sys.stderr)


def exit_status(args: list[str] | None = None) -> int:
    try:
        status = main(args, prog_name="lmmfit", standalone_mode=False)
    except LmmError as error:
        _complain(str(error))
        return error.exit_status
    except click.ClickException as error:
        error.show()
        if hint := _hint(error, args or sys.argv[1:]):
            print(hint, file=sys.stderr)
        return error.exit_code
    except MemoryError:
        _complain("Out of memory. --dry-run shows what this model needs.")
        return 1
    except Exception as error:
        if os.environ.get("LMMFIT_DEBUG"):
            raise
        _complain(f"This is a bug in lmmfit, not in your input: {error!r}. LMMFIT_DEBUG=1 shows where.")
        return _BUG
    return status or 0


def _leave(status: list[int]) -> None:
    """After every other exit handler, skip the interpreter's teardown: a tenth of a small fit's time."""
    if status:
        for stream in (sys.stdout, sys.stderr):
            with suppress(OSError, AttributeError):
                stream.flush()
        os._exit(status[0])


def run() -> None:
    gc.disable()  # imports make many objects, and the arrays that matter are freed by reference counts
    sys.stderr = sys.stderr or StringIO()  # None if the caller has closed it
    status: list[int] = []
    atexit.register(_leave, status)
    signals.take_over()
    status.append(exit_status())
    sys.exit(status[0])
