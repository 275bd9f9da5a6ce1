"""File names as the four standard datasets have them, for a few subjects of each split."""

import itertools

_OULU = [
    f"{folder}_files/{phone}_{session}_{subject}_{access}.avi"
    for folder, subject in (("Train", "01"), ("Dev", "21"), ("Test", "36"))
    for phone, session, access in itertools.product(range(1, 7), range(1, 4), range(1, 6))
]
_CASIA = [f"{s}_release/{n}/{kind}.avi" for s in ("train", "test") for n in (1, 2, 3) for kind in (1, 3)]
_REPLAY = [
    name
    for split, n in (("train", 1), ("train", 2), ("devel", 3), ("test", 4))
    for name in (
        f"{split}/real/client00{n}_session01_webcam_authenticate_adverse_1.mov",
        f"{split}/attack/hand/attack_print_client00{n}_session01_highdef_photo_adverse.mov",
    )
]
_MSU = [
    name
    for n in (1, 2, 3)
    for name in (
        f"real/real_client00{n}_laptop_SD_scene01.mov",
        f"attack/attack_client00{n}_laptop_SD_printed_photo_scene01.mov",
    )
]
STANDARD_NAMES = {"OULU-NPU": _OULU, "CASIA-FASD": _CASIA, "Replay-Attack": _REPLAY, "MSU-MFSD": _MSU}
