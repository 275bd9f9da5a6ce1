"""`iadg prepare` and `iadg cache`."""

from pathlib import Path
from typing import Annotated

import typer

from iadg.cli import options
from iadg.errors import printable
from iadg.plugins import load_plugins


def prepare(
    data: Annotated[
        Path, typer.Argument(metavar="DATA", help="A dataset folder, a manifest or a list file.")
    ],
    out: Annotated[Path, typer.Option("--out", help="The folder to write to.")],
    layout: options.Layout = None,
    protocol: options.Protocol = None,
    live_label: options.LiveLabel = None,
    frames: options.Frames = 16,
    plugins: options.Plugins = None,
) -> None:
    """Turn pictures and videos into face crops and depth maps."""
    load_plugins(plugins)
    from iadg import datasets
    from iadg.datasets.prepared.census import summary
    from iadg.datasets.prepared.prepare_and_open import PREVIEW

    prepared = datasets.prepare(data, out, datasets.DataOptions(layout, protocol, live_label, frames))
    print(summary(prepared))
    print(f"wrote {out}; look at {out / PREVIEW}")
    if any(sample.failed for sample in prepared.samples):
        raise typer.Exit(1)


def cache(
    clear: Annotated[bool, typer.Option("--clear", help="Remove it all.")] = False,
) -> None:
    """Show or clear the faces prepared on the fly, and the compiled networks."""
    from iadg.datasets.prepared.cache import cache_entries, clear_cache
    from iadg.files import cache_folder

    entries = clear_cache() if clear else cache_entries()
    for entry in entries:
        print(f"{entry.size / 1e6:>10,.1f} MB  {printable(entry.source)}")
    total = sum(entry.size for entry in entries) / 1e6
    print(f"{total:>10,.1f} MB  {'removed from' if clear else 'in'} {cache_folder()}")
