"""Lays out the manual for the site's generator, which reads one folder. `make docs` runs it.

The pages keep their places, so that their links work as in the repository. A browser would download a linked
source file, so each of those, and each linked folder, becomes a page that shows it.
"""

import re
import shutil
import sys
from pathlib import Path

_LINK = re.compile(r"(?<=\]\()(?!\w+:)[^)#\s]+(?=[)#])")
_CODE_BLOCK = re.compile(r"(^ *```.*?^ *```)", re.DOTALL | re.MULTILINE)
_CODE_SPAN = re.compile(r"`[^`]+`")
_LANGUAGES = {".py": "python", ".service": "systemd", "Dockerfile": "docker"}


def pages(root: Path) -> list[Path]:
    return [root / "README.md", root / "CHANGELOG.md", *sorted((root / "docs").rglob("*.md"))]


def gather(root: Path, out: Path) -> list[str]:
    """Fills `out` from the repository at `root`, and returns the links to files that do not exist."""
    shutil.rmtree(out, ignore_errors=True)
    shutil.copytree(root / "docs/images", out / "docs/images")
    broken = []
    for page in pages(root):

        def relink(link: re.Match[str], page: Path = page) -> str:
            target = (page.parent / link[0]).resolve()
            if not (target.exists() and target.is_relative_to(root)):
                broken.append(f"{page.relative_to(root)}: {link[0]} does not exist")
            elif target not in pages(root) and target.parent != root / "docs/images":
                _write(out / f"{target.relative_to(root)}.md", _listing(target, root))
                return f"{link[0].rstrip('/')}.md"
            return link[0]

        parts = _CODE_BLOCK.split(page.read_text("utf-8"))
        parts[::2] = [_LINK.sub(relink, _with_plain_pipes(prose)) for prose in parts[::2]]
        _write(out / page.relative_to(root), "".join(parts))
    return broken


def _with_plain_pipes(prose: str) -> str:
    """A repository's viewer needs a backslash before a pipe in a table's code, and the site would show it."""
    return _CODE_SPAN.sub(lambda span: span[0].replace("\\|", "|"), prose)


def _listing(target: Path, root: Path) -> str:
    """A page that shows a file, or the files in a folder."""
    text = f"# `{target.relative_to(root).as_posix()}`\n"
    for file in sorted(filter(Path.is_file, target.iterdir())) if target.is_dir() else [target]:
        language = _LANGUAGES.get(file.suffix or file.name, file.suffix[1:])
        text += f"\n## `{file.name}`\n" * target.is_dir()
        text += f"\n`````{language}\n{file.read_text('utf-8')}\n`````\n"
    return text


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, "utf-8")


if __name__ == "__main__":
    repository = Path(__file__).resolve().parents[1]
    sys.exit("\n".join(gather(repository, repository / "build/pages")) or None)
