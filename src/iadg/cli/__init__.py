"""The `iadg` command. Each module here parses, calls one library function and prints."""

import functools
import logging
import sys
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TextIO

import typer

from iadg.cli import (
    benchmark,
    calibrate,
    data,
    demo,
    evaluate,
    explain,
    export,
    import_checkpoint,
    predict,
    serve,
    train,
    watch,
)
from iadg.errors import IadgError, UsageError, printable
from iadg.plugins import plugin_errors

app = typer.Typer(
    help="Face anti-spoofing: is this a live face, or a print or a screen?",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


_CARRY_ON = {
    "train": "; add --resume to carry on from the last finished epoch",
    **dict.fromkeys(("prepare", "benchmark", "ablate"), "; the same command carries on from here"),
}


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"iadg {version('iadg')}")
        raise typer.Exit


@app.callback()
def _options(
    _: bool = typer.Option(False, "--version", callback=_print_version, help="Show the version."),
) -> None:
    pass


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        # Looked up at each call: a progress bar swaps the stream while it is drawn.
        print(prefix + printable(record.getMessage()), file=sys.stderr)


def _describe(error: IadgError | OSError) -> str:
    if not isinstance(error, OSError) or not error.strerror:
        return str(error)
    if error.filename is not None:
        return f"{error.filename}: {error.strerror}"
    return f"standard output: {error.strerror}" if _close_if_full(sys.stdout) else error.strerror


def _close_if_full(stream: TextIO) -> bool:
    """Closing it drops what could not be written, which Python would otherwise try again as it ends."""
    try:
        stream.flush()
    except OSError:
        with suppress(OSError):
            stream.close()
        return True
    return False


def _without_tracebacks(command: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        notes, handler = logging.getLogger("iadg"), _Notes()
        notes.setLevel(logging.INFO)
        notes.addHandler(handler)
        try:
            with plugin_errors():
                command(**arguments)
            sys.stdout.flush()  # so that a full disk is reported here, and not as Python ends
        except BrokenPipeError:
            raise  # typer ends quietly, as `| head` expects
        except KeyboardInterrupt:
            print(f"interrupted{_CARRY_ON.get(command.__name__, '')}", file=sys.stderr)
            raise typer.Exit(130) from None
        except (IadgError, OSError) as error:
            print(f"error: {printable(_describe(error))}", file=sys.stderr)
            raise typer.Exit(2 if isinstance(error, UsageError) else 1) from None
        except MemoryError:
            print("error: out of memory", file=sys.stderr)
            raise typer.Exit(1) from None
        finally:
            notes.removeHandler(handler)

    return run


for _command in (
    predict.predict,
    watch.watch,
    demo.demo,
    data.prepare,
    train.train,
    evaluate.evaluate,
    evaluate.metrics,
    calibrate.calibrate,
    export.export,
    import_checkpoint.import_checkpoint,
    benchmark.benchmark,
    benchmark.ablate,
    explain.explain,
    serve.serve,
    data.cache,
):
    _kind = watch.DiscreetCommand if _command is watch.watch else None
    app.command(short_help=_command.__doc__, cls=_kind)(_without_tracebacks(_command))


def main() -> None:
    # Pillow warns of odd metadata and of sizes that iadg has its own limit for.
    warnings.filterwarnings("ignore", module="PIL")
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    app(prog_name="iadg")
