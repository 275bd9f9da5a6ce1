"""A user's own recordings, labelled by the folders that they lie in."""

import logging
import re
from collections import Counter
from functools import lru_cache
from typing import NamedTuple

from iadg.datasets.readers.tree import Tree
from iadg.datasets.records import SPLIT_WORDS, Dataset, Record
from iadg.errors import IadgError
from iadg.media import is_video
from iadg.spreadsheets import LABEL_WORDS, Label, bare_word

log = logging.getLogger(__name__)

_FOLDERS_NAMED = 5
ATTACK_WORDS = {
    word + ending: word
    for word in ("print", "replay", "mask", "paper", "photo", "poster", "cutout", "screen", "makeup")
    for ending in ("", "s")
}
_COLLECTIONS = frozenset({"images", "imgs", "pictures", "photos", "videos", "frames", "faces", "crops"})
_CATEGORIES = _COLLECTIONS.union(LABEL_WORDS, SPLIT_WORDS, ATTACK_WORDS)


class _Place(NamedTuple):
    labels: frozenset[Label]
    attack: str
    split: str
    is_clip: bool


def read_folders(tree: Tree) -> Dataset:
    records, unlabelled = [], []
    for name in tree.media:
        place = _place(name.rpartition("/")[0])
        if len(place.labels) > 1:
            raise IadgError(
                f"{tree.absolute(name)} lies in both a live and a spoof folder; "
                "rename one, or name the folder between them"
            )
        if not place.labels:
            unlabelled.append(name)
            continue
        (label,) = place.labels
        attack = place.attack if label == "spoof" else ""
        records.append(Record(tree.absolute(name), label, clip_of(name), attack=attack, split=place.split))
    strays = ", ".join(sorted({f"{name.rpartition('/')[0] or '.'}/" for name in unlabelled})[:_FOLDERS_NAMED])
    advice = f"no label in the names of {strays} (labels: {', '.join(LABEL_WORDS)})"
    if not records:
        if unlabelled:
            advice += "; put real people in live/ and any attacks in spoof/, and name the folder above those"
        raise IadgError(
            f"{tree.root}: found no pictures or videos in folders named live and spoof inside it, "
            f"no manifest.csv and no known dataset{f'; {advice}' if unlabelled else ''}"
        )
    if unlabelled:
        log.warning("%s: left out %d of its files: %s", tree.root, len(unlabelled), advice)
    others = [name for name in tree.others if _place(name.rpartition("/")[0]).labels]
    if others:
        log.info("%s: not a picture or video that iadg reads, such as %s", tree.root, others[0])
    left_out = Counter({"in no live or spoof folder": len(unlabelled), "not a picture or video": len(others)})
    return Dataset(tree.root.name, "folders", records, left_out=+left_out)


def clip_of(name: str) -> str:
    """Pictures in a folder of their own are the frames of one clip. Any other file is a clip by itself."""
    folder = name.rpartition("/")[0]
    return folder if _place(folder).is_clip and not is_video(name) else name


@lru_cache(maxsize=1024)
def _place(folder: str) -> _Place:
    labels: set[Label] = set()
    attack, split, is_clip = "", "", False
    for part in folder.split("/"):
        word = bare_word(part)
        if word in LABEL_WORDS:
            labels.add(LABEL_WORDS[word])
        if labels:
            attack = ATTACK_WORDS.get(word, attack)
            split = SPLIT_WORDS.get(word, split)
            is_clip = is_clip or word not in _CATEGORIES
        else:
            # LCC_FASD_training is a split, but live/blink_test is a clip.
            split = SPLIT_WORDS.get(re.split(r"[\W_]", part.casefold())[-1], split)
    return _Place(frozenset(labels), attack, split, is_clip)
