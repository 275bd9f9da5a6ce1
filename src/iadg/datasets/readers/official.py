"""One reader for each published dataset. All follow published descriptions; none has met a real download."""

import logging
import re

from iadg.datasets.readers.base import Facts, Reader
from iadg.datasets.readers.lists import load_json
from iadg.datasets.readers.tree import Tree
from iadg.datasets.records import SPLIT_WORDS, OfficialCounts
from iadg.errors import IadgError
from iadg.spreadsheets import open_lines

log = logging.getLogger(__name__)


def _counts(**splits: tuple[int, ...]) -> OfficialCounts:
    return splits


def _listed(tree: Tree, *lists: str) -> set[str]:
    """The lines of those list files, with forward slashes."""
    found: set[str] = set()
    for path in tree.named(*lists):
        with open_lines(path) as lines:
            found.update(line.strip().replace("\\", "/") for line in lines if line.strip())
    return found


_OULU_COUNTS = {
    "": _counts(train=(360, 1440), val=(270, 1080), test=(360, 1440)),
    "1": _counts(train=(240, 960), val=(180, 720), test=(120, 480)),
    "2": _counts(train=(360, 720), val=(270, 540), test=(360, 720)),
    "3": _counts(train=(300, 1200), val=(225, 900), test=(60, 240)),
    "4": _counts(train=(200, 400), val=(150, 300), test=(20, 40)),
}


class OuluNpu(Reader):
    layout, title = "oulu-npu", "OULU-NPU"
    pattern = (
        r"(?P<split>Train|Dev|Test)_files/"
        r"(?P<phone>[1-6])_(?P<session>[1-3])_(?P<subject>\d\d)_(?P<access>[1-5])\.avi"
    )
    official = _OULU_COUNTS[""]
    protocols = ("1", "2", *(f"{number}.{fold}" for number in (3, 4) for fold in range(1, 7)))

    def __init__(self, tree: Tree, protocol: str | None) -> None:
        super().__init__(tree, protocol)
        self.official = _OULU_COUNTS[(protocol or "").partition(".")[0]]

    @staticmethod
    def includes(protocol: str, path: str, split: str) -> bool:
        number, _, fold = protocol.partition(".")
        phone, session, _, access = path.removesuffix(".avi")[-len("1_1_01_1") :].split("_")
        testing = split == "test"
        # Each protocol keeps a session, the attack instruments or a phone for testing; the fourth keeps all.
        within = {
            "1": (session == "3") == testing,
            "2": access in ("135" if testing else "124"),
            "3": (phone == fold) == testing,
        }
        return all(within.values()) if number == "4" else within[number]

    def facts(self, name: re.Match[str]) -> Facts | None:
        split, access = SPLIT_WORDS[name["split"].lower()], name["access"]
        if self.protocol and not self.includes(self.protocol, name[0], split):
            return None
        return Facts("" if access == "1" else "print" if access in "23" else "replay", name["subject"], split)


_CASIA_ATTACKS = {
    **dict.fromkeys(("1", "2", "HR_1"), ""),
    **dict.fromkeys(("3", "4", "HR_2"), "warped_photo"),
    **dict.fromkeys(("5", "6", "HR_3"), "cut_photo"),
    **dict.fromkeys(("7", "8", "HR_4"), "replay"),
}


class CasiaFasd(Reader):
    layout, title = "casia-fasd", "CASIA-FASD"
    pattern = r"(?P<split>train|test)_release/(?P<subject>\d+)/(?P<kind>[1-8]|HR_[1-4])\.avi"
    official = _counts(train=(60, 180), test=(90, 270))

    def facts(self, name: re.Match[str]) -> Facts:
        # Both splits count from 1, but hold different people.
        subject = int(name["subject"]) + (20 if name["split"] == "test" else 0)
        return Facts(_CASIA_ATTACKS[name["kind"]], str(subject), name["split"])


class ReplayAttack(Reader):
    layout, title = "replay-attack", "Replay-Attack"
    pattern = (
        r"(?P<split>train|devel|test)/(real/|attack/(fixed|hand)/attack_(?P<device>print|mobile|highdef)_)"
        r"client(?P<subject>\d{3})_session01_(?(device)\w+|webcam_authenticate_\w+)\.mov"
    )
    ignored = r"client\d{3}_session01_webcam_enroll_"
    official = _counts(train=(60, 300), val=(60, 300), test=(80, 400))

    def facts(self, name: re.Match[str]) -> Facts:
        attack = {None: "", "print": "print"}.get(name["device"], f"{name['device']}_replay")
        return Facts(attack, name["subject"], SPLIT_WORDS[name["split"]])


class MsuMfsd(Reader):
    layout, title = "msu-mfsd", "MSU-MFSD"
    pattern = (
        r"(?P<attack>attack)?(?(attack)|real)_client(?P<subject>\d{3})_(android|laptop)_SD_"
        r"(?(attack)(?P<kind>printed_photo|ipad_video|iphone_video)_)scene01\.(mp4|mov)"
    )
    official = _counts(train=(30, 90), test=(40, 120))
    training_clients = frozenset({2, 3, 5, 6, 7, 8, 9, 11, 12, 21, 22, 34, 53, 54, 55})

    def facts(self, name: re.Match[str]) -> Facts:
        attack = {None: "", "printed_photo": "print"}.get(name["kind"], "replay")
        split = "train" if int(name["subject"]) in self.training_clients else "test"
        return Facts(attack, name["subject"], split)


_CELEBA_TYPES = (
    *("", "photo", "poster", "a4", "face_mask", "upper_body_mask"),
    *("region_mask", "pc", "pad", "phone", "3d_mask"),
)


class CelebaSpoof(Reader):
    layout, title = "celeba-spoof", "CelebA-Spoof"
    pattern = r"Data/(?P<split>train|test)/(?P<subject>\d+)/(?P<folder>live|spoof)/\d{6}\.(jpg|png)"
    ignored = "train_2/"
    official = _counts(train=(494_405,), test=(67_170,))

    def __init__(self, tree: Tree, protocol: str | None) -> None:
        super().__init__(tree, protocol)
        self.attacks: dict[str, str] = {}
        for path in tree.named("intra_test/train_label.json", "intra_test/test_label.json"):
            labels = load_json(path)
            try:
                for name, values in labels.items():  # type: ignore[attr-defined]
                    self.attacks[f"/{name}"] = (_CELEBA_TYPES[values[40]] or "unknown") if values[43] else ""
            except AttributeError, LookupError, TypeError:
                raise IadgError(f"{path}: expected 44 integers for each picture") from None
        if not self.attacks:
            log.warning(
                "%s lacks metas/intra_test; labels come from the folders, with no attack types", tree.root
            )

    def facts(self, name: re.Match[str]) -> Facts:
        # The label files come first: some attacks lie in live/ folders.
        attack = self.attacks.get(name[0], "" if name["folder"] == "live" else "unknown")
        return Facts(attack, name["subject"], name["split"])


_SIW_ATTACKS = (
    "Makeup_(Cosmetic|Impersonation|Obfuscation)|Mask_(HalfMask|PaperMask|TransparentMask)"
    "|Partial_(Eye|Mouth|FunnyeyeGlasses|PaperGlasses)|Mannequin|Silicone|Replay|Paper|Print"
)


class SiwMv2(Reader):
    layout, title = "siw-mv2", "SiW-Mv2"
    pattern = (
        rf"(Live|Spoof/(?P<folder>{_SIW_ATTACKS}))/"
        r"(?P<stem>(?(folder)(Makeup|Mask|Partial|Replay|Paper|Print)\w*|Live)_\d+)\.(mov|mp4|avi)"
    )

    def __init__(self, tree: Tree, protocol: str | None) -> None:
        super().__init__(tree, protocol)
        # The lists come with the authors' code, not with the videos. Their `all` means attacks.
        self.splits = {
            stem: split
            for split in ("train", "test")
            for stem in _listed(tree, f"{split}list_live.txt", f"{split}list_all.txt")
        }
        self.official = _counts(train=(524, 533), test=(261, 362)) if self.splits else {"": (785, 915)}

    def facts(self, name: re.Match[str]) -> Facts | None:
        if self.splits and name["stem"] not in self.splits:
            return None
        attack = {None: "", "Paper": "print"}.get(name["folder"], name["folder"])
        return Facts(attack.lower(), "", self.splits.get(name["stem"], ""))


class Nuaa(Reader):
    layout, title = "nuaa", "NUAA"
    pattern = (
        r"(?P<folder>Client|Imposter)(?P<edition>Raw|Face|Normalized)/\d{4}/"
        r"(?P<clip>(?P<subject>\d{4})_\d\d_\d\d_(?P<session>\d\d))_\d+\.(jpg|bmp)"
    )
    official = _counts(train=(1743, 1748), test=(3362, 5761))

    def __init__(self, tree: Tree, protocol: str | None) -> None:
        super().__init__(tree, protocol)
        # The editions show the same frames, so only the least processed is read.
        present = {name["edition"] for _, name in self._matches(tree) if name}
        self.edition = next((edition for edition in ("Raw", "Face") if edition in present), "Normalized")

    def facts(self, name: re.Match[str]) -> Facts | None:
        if name["edition"] != self.edition:
            return None
        attack = "print" if name["folder"] == "Imposter" else ""
        split = "test" if name["session"] == "03" else "train"
        return Facts(attack, name["subject"], split, clip=f"{name['folder']}/{name['clip']}")


READERS: dict[str, type[Reader]] = {
    reader.layout: reader for reader in (OuluNpu, CasiaFasd, ReplayAttack, MsuMfsd, CelebaSpoof, SiwMv2, Nuaa)
}
