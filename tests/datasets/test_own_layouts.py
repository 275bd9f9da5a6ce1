import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_data import by_name, counts, touch

from iadg.datasets import DataOptions, index
from iadg.errors import IadgError, UsageError

NUMBERS = " 1 2 3 4.5 5 6 7 8 9 10 11 12 13 -14"


def test_folders_give_labels_clips_attacks_and_splits(tmp_path):
    expected = {
        "Real/a.JPG": ("live", "Real/a.JPG", "", ""),
        "Real/images/b.png": ("live", "Real/images/b.png", "", ""),
        "Real/blink_test/0.png": ("live", "Real/blink_test", "", ""),
        "Real/blink_test/1.png": ("live", "Real/blink_test", "", ""),
        "Real/blink_test/v.mp4": ("live", "Real/blink_test/v.mp4", "", ""),
        "FAKE/blink_test/0.png": ("spoof", "FAKE/blink_test", "", ""),
        "attack/Masks/名 前.heic": ("spoof", "attack/Masks/名 前.heic", "mask", ""),
        "Dev/Print/c/0.jpg": ("spoof", "Dev/Print/c", "print", "val"),
        "cam 1/bona_fide/test/v.webm": ("live", "cam 1/bona_fide/test/v.webm", "", "test"),
    }
    litter = [".DS_Store", "Real/._a.JPG", "Real/Thumbs.db", "__MACOSX/Real/a.JPG", ".git/live/a.png"]
    # The folders above the root say nothing.
    root = touch(tmp_path / "spoof" / "test", [*expected, *litter, "logo.png", "Real/a.psd"])
    dataset = index(root)
    found = {name: (r.label, r.video, r.attack, r.split) for name, r in by_name(dataset, root).items()}
    assert found == expected
    assert dataset.left_out == {"in no live or spoof folder": 1, "not a picture or video": 1}


def test_lcc_fasd_reads_as_plain_folders(tmp_path):
    official = {"training": (1223, 7076), "development": (405, 2543), "evaluation": (314, 7266)}
    names = (
        f"LCC_FASD/LCC_FASD_{split}/{label}/{label}_{number}.png"
        for split, sizes in official.items()
        for label, size in zip(("real", "spoof"), sizes, strict=True)
        for number in range(size)
    )
    assert counts(index(touch(tmp_path, names))) == dict(
        zip(("train", "val", "test"), official.values(), strict=True)
    )


def test_linked_folders_are_followed_but_not_in_circles(tmp_path):
    root = touch(tmp_path / "data", ["live/a.jpg"])
    (root / "spoof").symlink_to(touch(tmp_path / "elsewhere", ["b.jpg"]))
    (root / "live" / "again").symlink_to(root)
    assert list(by_name(index(root), root)) == ["live/a.jpg", "spoof/b.jpg"]


@pytest.mark.parametrize(
    ("names", "options", "cause"),
    [
        (["replay/live/a.jpg"], {}, "both a live and a spoof folder"),
        (["cats/a.jpg"], {}, "found no pictures or videos"),
        (["live/a.jpg"], {"layout": "oulu"}, "choose from .*oulu-npu"),
        (["live/a.jpg"], {"layout": "casia-fasd"}, "no files of CASIA-FASD"),
        (["live/a.jpg"], {"layout": "manifest"}, "holds no manifest"),
        (["live/a.jpg"], {"protocol": "1"}, "no protocols"),
        (["o/Test_files/1_1_36_1.avi", "c/test_release/1/1.avi"], {}, "several datasets"),
    ],
)
def test_an_unclear_folder_is_refused(tmp_path, names, options, cause):
    with pytest.raises(IadgError, match=cause):
        index(touch(tmp_path, names), DataOptions(**options))


def test_a_few_borrowed_videos_leave_plain_folders_plain(tmp_path):
    touch(tmp_path, ["Live/Live_1.mov", "Live/me.mov", "Spoof/me.mov"])
    assert counts(index(tmp_path)) == {"": (2, 1)}


def test_a_folder_with_a_manifest_follows_it(tmp_path):
    touch(tmp_path, ["live/unlisted.jpg"])
    (tmp_path / "Manifest.csv").write_text(
        "File Name;Label;Clip;Subject;Attack Type;Split;Depth\n"
        "live\\a.jpg;Real;1;007;none;Training;d\\a.png\n"
        "live\\a.jpg;Real;1;007;none;Training;d\\a.png\n"
        "live/b.jpg;spoof;1;007;Print;dev\n"
        "/abs/c.mp4;replay\n"
        "live/walk/0.jpg;live\n"
    )
    dataset = index(tmp_path)
    assert [(r.path, r.label, r.video, r.subject, r.attack, r.split, r.depth) for r in dataset.records] == [
        (f"{tmp_path}/live/a.jpg", "live", "live/007/1", "007", "", "train", f"{tmp_path}/d/a.png"),
        (f"{tmp_path}/live/b.jpg", "spoof", "spoof/007/print/1", "007", "print", "val", ""),
        ("/abs/c.mp4", "spoof", "/abs/c.mp4", "", "replay", "", ""),
        (f"{tmp_path}/live/walk/0.jpg", "live", "live/walk", "", "", "", ""),
    ]
    assert dataset.left_out == {"listed twice": 1}
    assert len(index(tmp_path, DataOptions(layout="folders")).records) == 1


def test_a_manifest_of_numbers_waits_for_the_live_label(tmp_path):
    manifest = tmp_path / "m.csv"
    manifest.write_text("path,label\na.jpg,0\nb.jpg,1\n")
    with pytest.raises(UsageError, match=r"m\.csv, line 2.*--live-label"):
        index(manifest)
    assert [r.label for r in index(manifest, DataOptions(live_label="0")).records] == ["live", "spoof"]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("a.jpg,live\n./a.jpg,spoof", "line 3: .*listed twice"),
        (",live", "line 2: the path is empty"),
        ("a.jpg,live,holdout", "line 2: the split"),
        ("a.mp4,live,,d.png", "line 2: a depth map"),
        ("", "no rows"),
    ],
)
def test_a_wrong_manifest_row_is_named(tmp_path, rows, cause):
    (tmp_path / "m.csv").write_text(f"path,label,split,depth\n{rows}")
    with pytest.raises(IadgError, match=cause):
        index(tmp_path / "m.csv")


def test_iadg_lists_call_0_live_and_bring_their_depth(tmp_path):
    touch(tmp_path, ["Oulu_NPU_depth/v 1/Oulu_NPU_depth.jpg"])
    (tmp_path / "Oulu_Real_list").write_text(f"Oulu_NPU/v 1/Oulu_NPU.jpg 0{NUMBERS}\r\nx/v/1.jpg 0{NUMBERS}")
    (tmp_path / "Oulu_Test_Fake_list").write_text(f"\nOulu_NPU/v2/0.jpg 1{NUMBERS}\n")
    assert [(r.label, r.video, r.split, r.depth) for r in index(tmp_path).records] == [
        ("live", "live/Oulu_NPU/v 1", "train", f"{tmp_path}/Oulu_NPU_depth/v 1/Oulu_NPU_depth.jpg"),
        ("live", "live/x/v", "train", ""),
        ("spoof", "spoof/Oulu_NPU/v2", "test", ""),
    ]
    assert counts(index(tmp_path / "Oulu_Test_Fake_list")) == {"": (0, 1)}


def test_ssdg_lists_call_1_live_and_are_not_read_twice(tmp_path):
    for name, label in (("train", 1), ("valid", 0), ("test", "1"), ("all", 0)):
        entries = [{"photo_path": f"/{name}/v/{frame}.png", "photo_label": label} for frame in range(2)]
        (tmp_path / f"{name}_label.json").write_text(json.dumps(entries))
    dataset = index(tmp_path)
    assert counts(dataset) == {"train": (2, 0), "val": (0, 2), "test": (2, 0)}
    assert len({record.video for record in dataset.records}) == 3
    assert counts(index(tmp_path / "all_label.json")) == {"": (0, 2)}


@pytest.mark.parametrize(
    ("name", "clean"),
    [
        ("m.csv", b'path,label,split\na.jpg,live,train\n"b.jpg",spoof,test\n'),
        ("a_list", f"a/0.jpg 0{NUMBERS}\nb/0.jpg 1{NUMBERS}\n".encode()),
        ("l.json", b'[{"photo_path": "a/0.png", "photo_label": 1}]'),
    ],
)
@given(data=st.data())
def test_mangled_files_give_records_or_one_clear_line(tmp_path_factory, name, clean, data):
    content = bytearray(clean)
    junk = st.binary(max_size=3) | st.text('",;\r\n\0[{\\ ', max_size=3).map(str.encode)
    for place, cut, put in data.draw(
        st.lists(st.tuples(st.integers(0, len(clean)), st.integers(0, 9), junk))
    ):
        content[place : place + cut] = put
    path = tmp_path_factory.getbasetemp() / name
    path.write_bytes(content)
    try:
        records = index(path).records
    except IadgError as error:
        assert str(error).startswith(str(path))
        assert "\n" not in str(error)
    else:
        assert records
        assert all(r.label in ("live", "spoof") and r.video and "\0" not in r.path for r in records)


def test_a_folder_without_a_label_is_named(tmp_path, caplog):
    index(touch(tmp_path, ["live/a.jpg", "spoof/b.jpg", "spoof_screen/c.jpg"]))
    assert "left out 1 of its files: no label in the names of spoof_screen/" in caplog.text
