"""The entry point: finding the command, and turning every ending into an exit status."""

import atexit
import gc
import os
import sys
from contextlib import suppress
from importlib import import_module

import click

from lmmcli import __version__
from lmmcli.cli import signals
from lmmcli.errors import LmmError
from lmmcli.terminal import harmless

COMMANDS = ("fit", "anova", "compare", "confint", "means", "predict", "simulate", "batch")
_BUG = 70  # the exit status for a fault of ours


class _Commands(click.Group):
    """Each command is the `command` of its own module. Without a command's name, it is `fit`."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"lmmcli.cli.{cmd_name}").command if cmd_name in COMMANDS else None

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        implied = args and args[0] not in (*COMMANDS, "--help", "-h", "--version")
        return super().parse_args(ctx, ["fit", *args] if implied else args)


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="\b\nExample:\n  lmmfit sleepstudy.csv -f 'Reaction ~ Days + (Days | Subject)'",
)
@click.version_option(__version__, prog_name="lmmfit")
def main() -> None:
    """Fit linear mixed models with lme4's formulas.

    `lmmfit DATA -f FORMULA` is short for `lmmfit fit DATA -f FORMULA`.
    """


def _complain(message: str) -> None:
    print("Error: " + "\n".join(map(harmless, message.split("\n"))), file=sys.stderr)


def exit_status(args: list[str] | None = None) -> int:
    try:
        status = main(args, prog_name="lmmfit", standalone_mode=False)
    except LmmError as error:
        _complain(str(error))
        return error.exit_status
    except click.ClickException as error:
        error.show()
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
    status: list[int] = []
    atexit.register(_leave, status)
    signals.take_over()
    status.append(exit_status())
    sys.exit(status[0])
