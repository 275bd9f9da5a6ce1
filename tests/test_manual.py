"""The manual's Python examples run, its links lead somewhere, and its site holds every page."""

import os
import pkgutil
import re
import runpy
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from fastapi.testclient import TestClient
from pages import PAGES, ROOT, blocks, run_example
from PIL import Image

import iadg
from iadg.datasets import index
from iadg.experiments.demo import simulate_domains
from iadg.files import as_list
from iadg.training.recipes.recipe import known_keys, load_recipe


@pytest.fixture
def workplace(tmp_path, monkeypatch, portrait):
    monkeypatch.chdir(tmp_path)
    for name in ("photo.jpg", "me.jpg"):
        Image.fromarray(portrait).save(name, quality=95)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings
            ]


def test_the_sites_navigation_holds_every_page():
    navigation = tomllib.loads((ROOT / "zensical.toml").read_text("utf-8"))["project"]["nav"]
    listed = [ROOT / name for entry in navigation for names in entry.values() for name in as_list(names)]
    assert sorted(listed) == sorted([*PAGES, ROOT / "CHANGELOG.md"])


def test_the_api_reference_holds_the_packages_names_where_they_can_be_imported():
    names = [name for page in PAGES for name in re.findall(r"(?m)^::: (.+)", page.read_text("utf-8"))]
    assert {f"iadg.{name}" for name in iadg.__all__} <= set(names)
    assert [name for name in names if not callable(pkgutil.resolve_name(name))] == []


def test_the_site_shows_linked_files_and_reports_missing_ones(tmp_path):
    root, out = tmp_path.resolve() / "repository", tmp_path / "pages"
    code = "```python\nhandlers[0](event)\n```\n"
    for name, text in {
        "README.md": "[gone](examples/gone.py) [outside](..) [web](https://example.org/a.py)",
        "CHANGELOG.md": "",
        "docs/a.md": f"[all](../examples/) [one](../examples/a.py) ![](images/a.svg) `x\\|y`\n{code}",
        "docs/images/a.svg": "<svg/>",
        "examples/a.py": "print(1)",
    }.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    broken = runpy.run_path(str(ROOT / "docs/gather.py"))["gather"](root, out)
    assert broken == ["README.md: examples/gone.py does not exist", "README.md: .. does not exist"]
    assert (out / "docs/a.md").read_text() == (
        f"[all](../examples.md) [one](../examples/a.py.md) ![](images/a.svg) `x|y`\n{code}"
    )
    for listing in ("examples.md", "examples/a.py.md"):
        assert "```python\nprint(1)\n```" in (out / listing).read_text()


def test_every_recipe_key_is_explained_and_the_example_recipe_loads(tmp_path):
    page = ROOT / "docs/train.md"
    assert [key for key in known_keys() if f"`{key}`" not in page.read_text("utf-8")] == []
    (tmp_path / "mine.yaml").write_text(blocks(page, "yaml")[0])
    assert load_recipe(tmp_path / "mine.yaml").tuning == "lora"


@pytest.mark.parametrize("name", ["README.md", "docs/predict.md"])
def test_the_predict_examples(workplace, name):
    assert len(run_example(name)["result"].faces) == 1


def test_plain_onnxruntime_gives_nearly_the_packages_score(workplace):
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    shutil.copy((model := iadg.load()).path, "mine.onnx")
    assert run_example("docs/deploy.md")["score"] == pytest.approx(model.predict("photo.jpg").score, abs=0.1)


def test_the_python_page(workplace):
    for folder, name in zip(simulate_domains(Path("made"), 4, 1), ("office", "lobby", "kiosk"), strict=False):
        folder.rename(name)
    assert run_example("docs/python.md")["figures"]["counts"]["live"]["clips"] == 4
    assert iadg.load("for-kiosk.onnx").info.threshold_source == "calibrated at APCER 5% on kiosk"


def test_the_modules_work_in_the_method_pages_own_network():
    names = run_example("docs/method.md")
    assert names["csa"].ready
    assert names["whitening"] > 0
    assert names["aiaw"].variance.max() > 1e-5


def test_the_example_reader(workplace):
    for name in ("Train/live/003/003-1-1-1-1.jpg", "Test/spoof/004/004-2-3-1-1.jpg"):
        (path := Path("SiW_release", name)).parent.mkdir(parents=True)
        shutil.copy("photo.jpg", path)
    subprocess.run([sys.executable, ROOT / "examples/own_dataset.py", "SiW_release", "out"], check=True)
    facts = {(record.label, record.attack, record.subject, record.split) for record in index("out").records}
    assert facts == {("live", "", "003", "train"), ("spoof", "replay", "004", "test")}


def test_the_servers_example(workplace):
    with TestClient(run_example("docs/serve.md")["app"]) as client:
        assert client.get("/v1/info").json()["limits"]["megabytes"] == 10
