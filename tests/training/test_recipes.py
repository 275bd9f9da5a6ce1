import hashlib
import json
from unittest import mock

import pytest

from iadg.errors import UsageError
from iadg.methods.base import METHODS, Method
from iadg.methods.settings import Mark, Settings
from iadg.migrations.recipe import as_first_written
from iadg.training.recipes.files import PACKAGED, parse_overrides
from iadg.training.recipes.recipe import load_recipe


def test_the_paper_recipe_is_the_papers():
    recipe = load_recipe("paper")
    assert (recipe.lr, recipe.depth_weight, recipe.bank_size) == (1e-4, 0.1, 64)
    assert (recipe.k_live, recipe.k_spoof, recipe.weight_decay) == (0.003, 0.0006, 1e-5)
    assert (recipe.epochs, recipe.batch_size, recipe.image_size, recipe.width) == (50, 30, 256, 1)
    assert (recipe.crops, recipe.augment, recipe.simulate) == ((1.3,), False, 0)


@pytest.mark.parametrize("name", [path.stem for path in PACKAGED.glob("*.yaml")])
def test_a_resolved_recipe_reads_back_the_same(name, tmp_path):
    (path := tmp_path / "recipe.yaml").write_text(load_recipe(name).to_yaml())
    assert load_recipe(path) == load_recipe(name)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_recipe_as_users_type_it(tmp_path, encoding):
    text = "# mine\n\nBase: Baseline\nLR: 3e-4\nbatch-size: 8\ncrops: 2\nkernel: DKG\nstyle: None\n"
    (path := tmp_path / "mine.yaml").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    expected = {"name": "mine", "lr": 0.0003, "batch_size": 8, "crops": [2], "kernel": "dkg"}
    assert load_recipe(path) == load_recipe("baseline", expected)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("epoch=3", "did you mean `epochs`"),
        ("epochs", "KEY=VALUE"),
        ("epochs=many", "epochs='many': Input should be a valid integer"),
        ("epochs=0", "greater than or equal to 1"),
        ("epochs=yes", "epochs=True"),
        ("lr=.nan", "finite"),
        ("batch_size=1000000000", "less than or equal to 4096"),
        ("name=2020-13-01", "not valid YAML"),
        pytest.param("crops=" + "[" * 5000, "not valid YAML", id="deep"),
        ("crops=[9]", "less than or equal to 4.5"),
        ("crops=[1,", "not valid YAML"),
        ("image_size=100", "multiple of 8"),
        ("method=mine", "add your own with --plugin"),
        ("floor=2", "less than 1"),
        ("style=none", "whitening=none too"),
        ("lr=!!python/object/apply:print [1]", "not valid YAML"),
    ],
)
def test_a_wrong_setting_gets_one_line(setting, message):
    with pytest.raises(UsageError, match=message) as error:
        load_recipe("paper", parse_overrides([setting]))
    assert "\n" not in str(error.value)


@pytest.mark.parametrize(
    ("name", "key"),
    [("accurate", "7960d0e9"), ("frozen", "26a4840b"), ("narrow", "56172460"), ("ssdg", "0878c0f5")],
)
def test_finished_benchmark_runs_keep_their_settings(name, key):
    """A new key must be listed in migrations/recipe.py, with the value that changes nothing."""
    text = json.dumps(as_first_written(load_recipe(name).deciding_keys()), sort_keys=True)
    assert hashlib.sha256(text.encode()).hexdigest()[:8] == key


def test_alignment_still_chooses_the_method():
    assert load_recipe("binary", {"alignment": "SSDG", "name": "ssdg"}) == load_recipe("ssdg")
    assert load_recipe("ssdg", {"alignment": "none", "name": "binary"}) == load_recipe("binary")


@pytest.mark.parametrize(
    ("base", "old", "new", "value"),
    [
        ("accurate", "trunk_pace", "backbone_lr_scale", 0.5),
        ("tune", "probe_decay", "probe_weight_decay", 3),
        ("fast", "teacher_share", "teacher_score_weight", 0.1),
        ("fast", "teacher_rate", "teacher_sample_rate", 0.1),
        ("frozen", "summary", "probe_input", "mean"),
        ("frozen", "variants", "augmented_copies", 2),
        ("acting", "mask_memory", "mask_momentum", 0.1),
        ("safas", "pull", "head_alignment", 0.1),
        ("safas", "pull_after", "head_alignment_start", 0.5),
        ("gacfas", "ascend_after", "ascent_start", 0.5),
        ("gacfas", "ascents", "ascent_sources", 1),
    ],
)
def test_a_renamed_key_is_still_understood_in_files_and_overrides(tmp_path, base, old, new, value):
    (path := tmp_path / "mine.yaml").write_text(f"base: {base}\n{old}: {value}\nauxiliary_heads: false")
    assert getattr(load_recipe(path), new) == getattr(load_recipe(base, {old: value}), new) == value
    assert as_first_written(load_recipe(path).deciding_keys())[old] == value


def test_a_plugins_setting_may_have_a_name_that_iadg_gave_up():
    with mock.patch.dict(METHODS):

        class Mine(Method):
            name = "mine"

            class Settings(Settings):
                pull: float = 0

        assert load_recipe("paper", {"method": "mine", "pull": 2}).pull == 2


def test_another_method_leaves_the_first_ones_settings_behind():
    assert "style" not in dict(load_recipe("narrow", {"method": "SAFAS"}))
    with pytest.raises(UsageError, match="`bank_size` is not a setting of method=safas"):
        load_recipe("safas", {"bank_size": 8})
    assert load_recipe("safas", {"bank_size": 8}, lenient=True) == load_recipe("safas")


def test_an_unmarked_setting_gets_every_precaution():
    with mock.patch.dict(METHODS):

        class Mine(Method):
            name = "mine"

            class Settings(Settings):
                folder: str = "/home/Me"
                switch: bool = False

        recipe = load_recipe("paper", {"method": "mine", "folder": "/home/You", "switch": True})
    assert recipe.deciding_keys().items() >= {"method": "mine", "folder": "/home/You", "switch": True}.items()
    assert not any(recipe.marked(mark) & {"folder", "switch"} for mark in Mark)
    assert recipe.public_keys().keys() & {"folder", "switch", "weights", "teacher"} == {"switch"}
