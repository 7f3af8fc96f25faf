"""The options that commands share. `Job` takes them, so a command names only its own."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any
lazy import tomllib

import click

from lmmcli.errors import LmmError, UsageError
from lmmcli.spec import DDF_METHODS, FACTORIZATIONS

type Decorator = Callable[[Any], Any]
FORMATS = ("table", "json", "csv", "parquet")
_PATHS = ("data", "model", "spec", "output", "save", "report")  # a file's name may be any bytes
_UNSHARED = ("ddf", "robust", "show", "format", "seed", "jobs", "scheduler")  # one spec may serve several commands


def together(*decorators: Decorator) -> Decorator:
    def apply(function: Any) -> Any:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


def _load_spec(ctx: click.Context, _: click.Parameter, path: str | None) -> str | None:
    """Make the file's options the defaults. Its matrix files are relative to it."""
    if path is None:
        return None
    try:
        entries = {key.replace("-", "_"): v for key, v in tomllib.loads(Path(path).read_text("utf-8-sig")).items()}
    except (OSError, ValueError) as error:
        raise LmmError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from None
    if "ml" in entries:
        entries["reml"] = not entries.pop("ml")
    options = {p.name: p for p in ctx.command.params if isinstance(p, click.Option) and p.name != "spec"}
    ctx.default_map = {}
    for key, value in entries.items():
        if key not in options:
            if key in _UNSHARED:
                continue
            raise UsageError(f"{path} sets {key!r}, which is not an option of `lmmfit {ctx.info_name}`.")
        if isinstance(value, dict):
            value = [f"{name}={item}" for name, item in value.items()]
        values = value if isinstance(value, list) else [value]
        if key in ("covariance", "variogram"):
            values = [f"{name}={Path(path).parent / file}" for name, _, file in (str(v).partition("=") for v in values)]
        if not options[key].multiple and len(values) != 1 and key != "show":
            raise UsageError(f"{path} gives {key!r} {len(values)} values; it takes one.")
        ctx.default_map[key] = [*map(str, values)] if options[key].multiple else ",".join(map(str, values))
    return path


def assignments(ctx: click.Context, option: click.Parameter, values: tuple[str, ...]) -> dict[str, str]:
    """NAME=VALUE pairs, on top of those of the --spec file."""
    pairs = [value.partition("=") for value in (*(ctx.default_map or {}).get(option.name or "", ()), *values)]
    for name, equals, _ in pairs:
        if not (name and equals):
            raise click.BadParameter(f"{name + equals!r} is not of the form {option.metavar}")
    return {name: value for name, _, value in pairs}


def check_values(options: dict[str, Any]) -> None:
    """An empty value is usually an unset shell variable, and must not pass for an option that was left out."""
    for name, value in options.items():
        flag = "DATA" if name == "data" else f"--{name.replace('_', '-')}"
        for text in (item for item in (value if isinstance(value, tuple) else [value]) if isinstance(item, str)):
            if not text and name not in ("na", "prefix"):
                raise UsageError(f"{flag} is empty.")
            if name not in _PATHS and re.search("[\udc80-\udcff]", text):
                raise UsageError(f"{flag} is not text in the encoding of this terminal's locale.")


def _size(ctx: click.Context, option: click.Parameter, value: str | None) -> int | None:
    if value is None:
        return None
    if not (match := re.fullmatch(r"(\d+\.?\d*) ?([KMGT]?)(I?B)?", value.upper())) or float(match[1]) == 0:
        raise click.BadParameter(f"{value!r} is not a size such as 500M or 8G")
    return int(float(match[1]) * 1024 ** " KMGT".index(match[2] or " "))


def _assignment(name: str, metavar: str, text: str) -> Decorator:
    return click.option(name, metavar=metavar, multiple=True, callback=assignments, help=text)


data_argument = click.argument("data", type=click.Path(allow_dash=True))
formula_option = click.option("-f", "--formula", required=True, metavar="TEXT", help="The model, in lme4's language.")
ddf_option = click.option(
    "--ddf",
    type=click.Choice(DDF_METHODS),
    default="satterthwaite",
    metavar="METHOD",
    help="satterthwaite (default), kenward-roger or none.",
)
robust_option = click.option("--robust", metavar="GROUP", help="Cluster-robust (CR2) errors and df.")
seed_option = click.option("--seed", type=click.IntRange(0), metavar="N", help="Makes random draws repeatable.")

model_options = together(
    click.option(
        "--spec",
        type=click.Path(),
        metavar="FILE",
        is_eager=True,
        callback=_load_spec,
        help="Options from a TOML file.",
    ),
    click.option("--reml/--ml", default=None, help="The criterion (default: REML)."),
    click.option("--weights", metavar="COLUMN", help="Precision weights."),
    click.option("--factor", metavar="COLUMN", multiple=True, help="Treat numbers as categories."),
    _assignment("--reference", "COLUMN=LEVEL", "A factor's first level."),
    _assignment("--contrast", "COLUMN=KIND", "treatment (default), sum, helmert or poly."),
    _assignment("--covariance", "GROUP=FILE", "A known covariance among the levels."),
    _assignment("--variogram", "GROUP=FILE", "A known variogram among the levels."),
    click.option("--variance-by", metavar="COLUMN", help="A residual variance for each level."),
    click.option("--totals-by", metavar="COLUMN", help="Only each level's total was observed."),
)

read_options = together(
    click.option("--delimiter", metavar="CHAR", help="The separator of a text file."),
    click.option("--decimal", metavar="CHAR", help="Its decimal mark."),
    click.option("--na", metavar="TEXT", multiple=True, help="How it spells a missing value."),
    click.option("--encoding", metavar="NAME", help="Its encoding (default: UTF-8)."),
)


def output_options(formats: tuple[str, ...] = FORMATS, tables: tuple[str, ...] = ()) -> Decorator:
    """The first format is the default. With `tables`, --show chooses among them."""

    def chosen(ctx: click.Context, option: click.Parameter, value: str | None) -> tuple[str, ...] | None:
        names = None if value is None else tuple(dict.fromkeys(filter(None, map(str.strip, value.split(",")))))
        for name in set(names or ()) - set(tables):
            raise click.BadParameter(f"{name!r} is not one of {', '.join(tables)}")
        return names

    listed = f"{formats[0]} (default), {', '.join(formats[1:-1])} or {formats[-1]}."
    return together(
        click.option("--format", type=click.Choice(formats), metavar="FORMAT", help=listed),
        click.option(
            "-o",
            "--output",
            type=click.Path(allow_dash=True),
            metavar="FILE",
            help="Write here; the suffix picks the format.",
        ),
        *[click.option("--show", metavar="TABLE,...", callback=chosen, help=f"Of {', '.join(tables)}.")] * bool(tables),
    )


run_options = together(
    click.option("--threads", type=click.IntRange(1), metavar="N", help="Default: all that this job may use."),
    click.option("--max-memory", metavar="SIZE", callback=_size, help="Refuse a job that needs more, as in 8G."),
    click.option(
        "--factorization",
        type=click.Choice(FACTORIZATIONS),
        default="auto",
        envvar="LMMFIT_FACTORIZATION",
        metavar="KIND",
        help="auto (default), cholmod or dense.",
    ),
    click.option("-q", "--quiet", is_flag=True, help="No notes or progress."),
    click.option("-v", "--verbose", is_flag=True, help="Print the time of each phase."),
)
