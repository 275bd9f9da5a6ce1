import pytest

from iadg.errors import UsageError
from iadg.training.recipe import PACKAGED, load_recipe, parse_overrides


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
        ("style=none", "whitening=none too"),
        ("lr=!!python/object/apply:print [1]", "not valid YAML"),
    ],
)
def test_a_wrong_setting_gets_one_line(setting, message):
    with pytest.raises(UsageError, match=message) as error:
        load_recipe("paper", parse_overrides([setting]))
    assert "\n" not in str(error.value)
