"""The `rlrun` command."""

import contextlib
import gc
import io
import os
import sys
from collections.abc import Iterator

import typer

from rlrun.cli import check, evaluate, export, listing, margin, play, report, resume, train, tune
from rlrun.errors import RlrunError, UsageError

app = typer.Typer(
    help="Train reinforcement-learning controllers that still work with real latency.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

# These take Hydra's flags, which Typer has to pass on untouched.
_WITH_HYDRA_FLAGS = {"allow_extra_args": True, "ignore_unknown_options": True}

app.command("train", context_settings=_WITH_HYDRA_FLAGS, add_help_option=False)(train.train)
app.command("resume")(resume.resume)
app.command("eval")(evaluate.evaluate)
app.command("play")(play.play)
app.command("margin")(margin.margin)
app.command("export")(export.export)
app.command("tune", context_settings=_WITH_HYDRA_FLAGS)(tune.tune)
app.command("report")(report.report)
app.command("check", context_settings=_WITH_HYDRA_FLAGS)(check.check)
app.command("list")(listing.list_choices)


def main() -> None:
    # Importing torch makes a million objects, and the collector would keep going over them all.
    gc.set_threshold(200_000)
    # With OpenMP's long default spin, two runs on the same cores slow each other tenfold.
    os.environ.setdefault("GOMP_SPINCOUNT", "10000")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a locale may lack the letters of a name
    try:
        dispatch(sys.argv[1:])
    finally:
        gc.freeze()  # or Python would go over them once more on its way out


def dispatch(arguments: list[str]) -> None:
    try:
        with _explaining_encoding_errors():
            for argument in arguments:
                argument.encode()  # what the locale cannot read is refused before a run is begun
            app(arguments, prog_name="rlrun")
    except RlrunError as error:
        with contextlib.suppress(OSError):
            print(f"Error: {error}", file=sys.stderr)
        sys.exit(error.exit_status)


@contextlib.contextmanager
def _explaining_encoding_errors() -> Iterator[None]:
    try:
        yield
    except UnicodeEncodeError as error:
        raise UsageError(
            f"{error.object!a} is not text in this locale's encoding, "
            f"{sys.getfilesystemencoding()}. Write it in UTF-8, and set PYTHONUTF8=1."
        ) from None
