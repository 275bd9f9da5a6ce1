"""A user's own file: where it runs, where it must not, and what its mistakes look like."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import pytest

from iadg.datasets.readers.official import READERS
from iadg.errors import IadgError, UsageError
from iadg.methods.base import METHODS
from iadg.plugins import load_plugins
from iadg.training import train
from iadg.training.recipes.recipe import load_recipe
from iadg.training.runs.checkpoint import Checkpoint

EXAMPLES = Path(__file__).parents[2] / "examples"
PLUGIN, RECIPE = EXAMPLES / "own_method.py", EXAMPLES / "own_method.yaml"
TINY = {"width": 0.04, "epochs": 1, "steps_per_epoch": 1, "batch_size": 4, "device": "cpu"}
SETS = [f"--set={key}={value}" for key, value in TINY.items()]


@pytest.fixture(autouse=True)
def _no_plugin_stays():
    yield
    load_plugins([])


@pytest.fixture
def copied(tmp_path):
    """The example, which leaves a mark when it is run."""
    path = tmp_path / PLUGIN.name
    path.write_text(f"{PLUGIN.read_text()}\nopen({str(tmp_path / 'ran')!r}, 'a').write('.')\n")
    return path


def test_the_example_gets_its_own_row_and_an_edit_makes_a_new_run(domains, copied, tmp_path, run_cli):
    assert len(PLUGIN.read_text().splitlines()) <= 50
    out, rows = tmp_path / "out", ["--recipe", "narrow", "--recipe", RECIPE]
    sides = ["--source", domains[0], "--target", domains[1]]
    for finished in (2, 3):
        done = run_cli("benchmark", *domains[:2], *sides, "--out", out, "--plugin", copied, *rows, *SETS)
        assert done.exit_code == 0, done.output
        assert "| narrow " in done.stdout and "| own\\_method " in done.stdout
        assert len(list(out.glob("runs/*/result.json"))) == finished
        copied.write_text(copied.read_text().replace("1 - functional", "2 - functional"))


def test_a_stored_run_asks_for_its_plugin_and_never_runs_it(domains, copied, tmp_path, run_cli, no_export):
    run, mark = tmp_path / "run", tmp_path / "ran"
    training = ["train", domains[0], "--out", run]
    assert run_cli(*training, "--plugin", copied, "--recipe", RECIPE, *SETS).exit_code == 0
    assert Checkpoint.load(run).log[0].keys() >= {"centre", "centre_length", "centre_gradient_share"}
    further = ["train", domains[0], "--out", tmp_path / "further", "--from", run]
    readers = [
        [*training, "--resume"],
        ["export", run, "--out", tmp_path / "x.onnx"],
        ["explain", domains[0], "--model", run, "--out", tmp_path / "figures"],
    ]
    for command in (*readers, further):
        done = run_cli(*command)
        assert done.exit_code == 2 and "name it with --plugin own_method.py" in done.stderr
    assert mark.read_text() == "."

    assert run_cli(*readers[0], "--plugin", copied, "--set", "epochs=2").exit_code == 0
    copied.write_text(copied.read_text() + "# edited\n")
    for command in readers:
        assert "has been edited" in run_cli(*command, "--plugin", copied).stderr
    assert run_cli(*further, "--plugin", copied, "--set", "epochs=1").exit_code == 0


def test_a_pickled_recipe_brings_its_plugin_and_runs_it_once(copied, tmp_path):
    load_plugins(copied)
    recipe = load_recipe(RECIPE, {"margin": 1})
    sent = pickle.dumps(recipe)
    load_plugins([])
    copied.unlink()
    assert "live_centre" not in METHODS
    assert pickle.loads(sent).deciding_keys() == pickle.loads(sent).deciding_keys() == recipe.deciding_keys()
    assert (tmp_path / "ran").read_text() == ".."


@pytest.mark.manual
def test_iadgs_own_methods_are_not_counted_as_those_of_the_plugin_that_imports_them():
    code = f"""
from iadg.plugins import load_plugins
load_plugins({str(PLUGIN)!r})
from iadg.training.recipes.recipe import load_recipe
assert load_recipe("narrow").plugins == () and load_recipe({str(RECIPE)!r}).plugins
"""
    subprocess.run([sys.executable, "-c", code], env=os.environ, check=True)


def test_a_recipe_depends_on_just_the_plugins_that_it_uses(tmp_path):
    (child := tmp_path / "child.py").write_text(
        "from iadg.methods.base import METHODS\nclass Child(METHODS['live_centre']):\n    name = 'child'\n"
    )
    method, backbone, _, own = load_plugins(
        [PLUGIN, EXAMPLES / "own_backbone.py", EXAMPLES / "own_dataset.py", child]
    )
    assert "siw" in READERS
    assert load_recipe("narrow").plugins == ()
    assert load_recipe("narrow", {"method": "child", "backbone": "strided"}).plugins == (
        method,
        own,
        backbone,
    )


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (b"x = 1\ndef broken(:\n", r"mine.py, line 2: SyntaxError"),
        (b"\n\nimport nothing_of_that_name\n", r"mine.py, line 3: ModuleNotFoundError"),
        (b"raise SystemExit(0)\n", r"mine.py, line 1: SystemExit"),
        (b"\xff\xfe\x00", r"mine.py"),
        (b"x = 1\n", "adds no method, backbone or reader"),
        (
            b"from iadg.methods import Method\nclass A(Method): name='a'\nclass B(Method): name='safas'\n",
            "line 3: iadg already has a method named `safas`",
        ),
        (PLUGIN.read_bytes() + b"\n", "own_method.py already has a method named `live_centre`"),
        (
            b"from iadg.training import register_backbone\nregister_backbone('paper', print)\n",
            "line 2: iadg already has a backbone",
        ),
        (
            b"from iadg.datasets import *\n@register_reader\nclass R(Reader): layout = 'oulu-npu'\n",
            "iadg already has a reader",
        ),
    ],
    ids=lambda value: value[-24:] if isinstance(value, str) else "",
)
def test_a_faulty_plugin_gets_one_line_and_leaves_nothing_behind(tmp_path, source, message):
    before = dict(METHODS)
    (tmp_path / "mine.py").write_bytes(source)
    with pytest.raises(UsageError, match=message) as error:
        load_plugins([PLUGIN, tmp_path / "mine.py"])
    assert "\n" not in str(error.value)
    assert METHODS.keys() - before.keys() == {"live_centre"} and METHODS.items() >= before.items()


def test_a_failure_in_training_names_the_plugins_line(domains, copied, tmp_path):
    lines = copied.read_text().replace("self.centre[None]", "self.centre[None, :3]").splitlines()
    copied.write_text("\n".join(lines))
    number = next(number for number, line in enumerate(lines, 1) if ":3]" in line)
    load_plugins(copied)
    with pytest.raises(IadgError, match=f"own_method.py, line {number}: RuntimeError"):
        train(domains[0], tmp_path / "run", RECIPE, TINY)
