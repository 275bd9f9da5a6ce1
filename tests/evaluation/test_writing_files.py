import os

import pytest

from iadg.files import replacing, write_whole


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o664, 0o444, 0o755])
def test_a_replaced_file_keeps_its_mode_and_is_private_meanwhile(tmp_path, mode):
    path = tmp_path / "model.onnx"
    path.write_text("old")
    path.chmod(mode)
    os.utime(path, (0, 0))
    with replacing(path) as scratch:
        assert scratch.stat().st_mode & 0o077 == 0
        write_whole(scratch, "new")
        assert scratch.stat().st_mode & 0o077 == 0
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", mode)
    assert path.stat().st_mtime > 0


def test_a_new_file_gets_the_usual_mode(tmp_path):
    (tmp_path / "plain").touch()
    write_whole(tmp_path / "whole", "new")
    assert (tmp_path / "whole").stat().st_mode == (tmp_path / "plain").stat().st_mode
