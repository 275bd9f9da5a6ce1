"""Each tree has the published name grammar, counts and traps."""

import json
from collections import Counter
from itertools import product

import pytest
from made_data import by_name, counts, touch

from iadg.datasets import DataOptions, index
from iadg.datasets.prepared.census import count_lines
from iadg.datasets.readers.official import CelebaSpoof
from iadg.datasets.readers.tree import Tree
from iadg.errors import UsageError


def whole(root, layout, expected, **options):
    dataset = index(root, DataOptions(**options))
    assert (dataset.layout, counts(dataset), dataset.official) == (layout, expected, expected)
    return by_name(dataset, root)


def attacks(records):
    return Counter(record.attack for record in records.values() if record.label == "spoof")


@pytest.fixture(scope="module")
def oulu(tmp_path_factory):
    subjects = {"Train": range(1, 21), "Dev": range(21, 36), "Test": range(36, 56)}
    names = [
        f"wrapper/{split}_files/{phone}_{session}_{subject:02}_{access}.avi"
        for split in subjects
        for phone, session, subject, access in product(range(1, 7), (1, 2, 3), subjects[split], range(1, 6))
    ]
    extras = ["wrapper/Train_files/1_1_01_1.txt", "wrapper/Protocols/Protocol_1/Train.txt"]
    return touch(tmp_path_factory.mktemp("live"), names + extras)


def test_oulu_npu(oulu):
    records = whole(oulu, "oulu-npu", {"train": (360, 1440), "val": (270, 1080), "test": (360, 1440)})
    kinds = [records[f"wrapper/Dev_files/2_3_21_{access}.avi"] for access in range(1, 6)]
    assert [record.attack for record in kinds] == ["", "print", "print", "replay", "replay"]
    assert {record.subject for record in kinds} == {"21"}
    assert counts(index(oulu / "wrapper" / "Test_files")) == {"test": (360, 1440)}
    with pytest.raises(UsageError, match=r"3\.1"):
        index(oulu, DataOptions(protocol="3"))


@pytest.mark.parametrize(
    ("protocol", "sizes", "phones", "sessions", "accesses"),
    [
        ("1", [(240, 960), (180, 720), (120, 480)], "123456", "3", "12345"),
        ("2", [(360, 720), (270, 540), (360, 720)], "123456", "123", "135"),
        ("3.2", [(300, 1200), (225, 900), (60, 240)], "2", "123", "12345"),
        ("4.6", [(200, 400), (150, 300), (20, 40)], "6", "3", "135"),
    ],
)
def test_oulu_npu_protocols(oulu, protocol, sizes, phones, sessions, accesses):
    expected = dict(zip(("train", "val", "test"), sizes, strict=True))
    records = whole(oulu, "oulu-npu", expected, protocol=protocol)
    stems = [name[-12:-4].split("_") for name, record in records.items() if record.split == "test"]
    assert {(phone, session, access) for phone, session, _, access in stems} == set(
        product(phones, sessions, accesses)
    )


def test_casia_fasd_and_a_partial_download(tmp_path):
    kinds = [*"12345678", "HR_1", "HR_2", "HR_3", "HR_4"]
    people = [f"train_release/{n}" for n in range(1, 21)] + [f"test_release/{n}" for n in range(1, 31)]
    touch(tmp_path, (f"{person}/{kind}.avi" for person in people for kind in kinds))
    records = whole(tmp_path, "casia-fasd", {"train": (60, 180), "test": (90, 270)})
    assert [records[f"test_release/7/{kind}.avi"].attack[:3] for kind in kinds] == [
        *("", "", "war", "war", "cut", "cut", "rep", "rep"),
        *("", "war", "cut", "rep"),
    ]
    assert {record.subject for record in records.values()} == {str(n) for n in range(1, 51)}

    (tmp_path / "test_release/7/HR_1.avi").unlink()
    train, test = count_lines(index(tmp_path))
    assert train.split() == ["train", "60", "live", "180", "spoof", "official:", "60", "/", "180"]
    assert test.split() == ["test", "89", "live", "270", "spoof", "official:", "90", "/", "270", "DIFFERS"]


def test_replay_attack(tmp_path):
    clients = {"train": range(1, 16), "devel": range(16, 31), "test": range(101, 121)}
    kinds = [("print", "highdef_photo")]
    kinds += [
        (device, f"{device}_{medium}") for device in ("mobile", "highdef") for medium in ("photo", "video")
    ]
    names = []
    for split in clients:
        for number, light in product(clients[split], ("adverse", "controlled")):
            client, folder = f"client{number:03}_session01", f"replayattack-{split}/{split}"
            names += [f"{folder}/real/{client}_webcam_authenticate_{light}_{take}.mov" for take in (1, 2)]
            names += [f"enroll/{split}/{client}_webcam_enroll_{light}.mov"]
            names += [
                f"{folder}/attack/{support}/attack_{device}_{client}_{source}_{light}.mov"
                for support, (device, source) in product(("fixed", "hand"), kinds)
            ]
    touch(tmp_path, [*names, f"face-locations/{names[0]}.face"])
    records = whole(tmp_path, "replay-attack", {"train": (60, 300), "val": (60, 300), "test": (80, 400)})
    assert attacks(records) == {"print": 200, "mobile_replay": 400, "highdef_replay": 400}
    assert len({record.video for record in records.values()}) == 1200
    assert len({record.subject for record in records.values()}) == 50
    assert index(tmp_path).left_out == {"outside the protocol": 100}


def test_msu_mfsd(tmp_path):
    train = [2, 3, 5, 6, 7, 8, 9, 11, 12, 21, 22, 34, 53, 54, 55]
    test = [1, 13, 14, 23, 24, 26, 28, 29, 30, 32, 33, 35, 36, 37, 39, 42, 48, 49, 50, 51]
    names = ["train_sub_list.txt", "test_sub_list.txt", "README.txt"]
    for client, (camera, suffix) in product(train + test, (("android", "mp4"), ("laptop", "mov"))):
        stems = [f"real/real_client{client:03}_{camera}_SD"] + [
            f"attack/attack_client{client:03}_{camera}_SD_{kind}"
            for kind in ("printed_photo", "ipad_video", "iphone_video")
        ]
        names += [f"scene01/{stem}_scene01.{ending}" for stem in stems for ending in (suffix, "face")]
    touch(tmp_path, names)
    (tmp_path / "train_sub_list.txt").write_bytes("\r\n".join(f"{n:02}" for n in train).encode())
    records = whole(tmp_path, "msu-mfsd", {"train": (30, 90), "test": (40, 120)})
    assert {int(record.subject) for record in records.values() if record.split == "test"} == set(test)
    assert attacks(records) == {"print": 70, "replay": 140}


def test_celeba_spoof_prefers_its_label_files(tmp_path):
    kinds = {"train/1/live/000001.jpg": 0, "train/1/live/000002.png": 9, "test/7/spoof/000003.jpg": 3}
    extras = ["Data/train/1/live/000001_BB.txt", "Data/train_2/1/live/000001.jpg", "metas/intra_test/a.txt"]
    touch(tmp_path, [*(f"Data/{name}" for name in kinds), *extras])
    for split in ("train", "test"):
        labels = {
            f"Data/{name}": [1] * 40 + [kind, 2, 1, int(kind > 0)]
            for name, kind in kinds.items()
            if name.startswith(split)
        }
        (tmp_path / f"metas/intra_test/{split}_label.json").write_text(json.dumps(labels))
    assert [(r.label, r.attack, r.subject, r.split) for r in index(tmp_path).records] == [
        ("spoof", "a4", "7", "test"),
        ("live", "", "1", "train"),
        ("spoof", "phone", "1", "train"),
    ]


def test_celeba_spoof_at_full_size_and_without_label_files(tmp_path, caplog):
    # Names only: half a million files on disk belong to the benchmark.
    names = [
        f"Data/{'train' if n < 494_405 else 'test'}/{n // 50}/{'spoof' if n % 3 else 'live'}/{n:06}.jpg"
        for n in range(494_405 + 67_170)
    ]
    train, test = count_lines(CelebaSpoof(Tree(tmp_path, names, []), None).read())
    assert train.split() == ["train", "164,802", "live", "329,603", "spoof", "official:", "494,405"]
    assert test.endswith("official: 67,170")
    assert "labels come from the folders" in caplog.text


@pytest.mark.parametrize("print_folder", ["Paper", "Print"])
def test_siw_mv2_with_and_without_its_lists(tmp_path, print_folder):
    prefixes = {
        **{f"Makeup_{kind}": f"Makeup_{kind[:2]}" for kind in ("Cosmetic", "Impersonation", "Obfuscation")},
        **{"Mannequin": "Mask_Mann", "Silicone": "Mask_Silicone", "Mask_HalfMask": "Mask_Half"},
        **{"Mask_PaperMask": "Mask_Paper", "Mask_TransparentMask": "Mask_Trans", print_folder: "Paper"},
        **{"Partial_FunnyeyeGlasses": "Partial_Funnyeye", "Partial_PaperGlasses": "Partial_Paperglass"},
        **{name: name for name in ("Partial_Eye", "Partial_Mouth", "Replay")},
    }
    folders = [list(prefixes)[n % 14] for n in range(915)]
    spoof = [f"{prefixes[folder]}_{n}" for n, folder in enumerate(folders)]
    live = [f"Live_{n}" for n in range(796)]
    touch(tmp_path, (f"Live/{stem}.{('mov', 'mp4', 'avi')[n % 3]}" for n, stem in enumerate(live[:785])))
    touch(tmp_path, (f"Spoof/{folder}/{stem}.mov" for folder, stem in zip(folders, spoof, strict=True)))
    kinds = attacks(whole(tmp_path, "siw-mv2", {"": (785, 915)}))
    assert (len(kinds), kinds["print"]) == (14, 65)

    # Training attacks repeat, eleven listed live videos are absent and twenty attacks are unlisted.
    lists = {"trainlist_live": live[:524], "testlist_live": live[524:]}
    lists |= {"trainlist_all": (spoof[:533] * 3)[:1400], "testlist_all": spoof[533:895]}
    (tmp_path / "pro_3_text").mkdir()
    for name, stems in lists.items():
        (tmp_path / "pro_3_text" / f"{name}.txt").write_text("\n".join(stems))
    whole(tmp_path, "siw-mv2", {"train": (524, 533), "test": (261, 362)})


def test_nuaa_reads_one_edition_and_keeps_namesakes_apart(tmp_path):
    sizes = {("Client", "01"): 1000, ("Client", "02"): 743, ("Client", "03"): 3362}
    sizes |= {("Imposter", "01"): 1000, ("Imposter", "02"): 748, ("Imposter", "03"): 5761}
    names = [
        f"raw/{kind}Raw/{n % 9:04}/{n % 9:04}_00_00_{session}_{n}.jpg"
        for (kind, session), size in sizes.items()
        for n in range(size)
    ]
    cropped = "Normalized/ClientNormalized/0001/0001_00_00_01_1.bmp"
    touch(tmp_path, [*names, cropped, "raw/client_train_raw.txt"])
    records = whole(tmp_path, "nuaa", {"train": (1743, 1748), "test": (3362, 5761)})
    assert attacks(records) == {"print": 7509}
    assert len({record.video for record in records.values()}) == 2 * 9 * 3
    assert counts(index(tmp_path / "Normalized")) == {"train": (1, 0)}
