import csv
import re
import shutil
from collections import Counter

import pytest

from iadg.datasets import DataOptions
from iadg.datasets.splits import split_sources
from iadg.errors import IadgError, UsageError
from iadg.experiments.benchmarking import ablate, ablation_recipes, benchmark
from iadg.experiments.protocols import plan_protocol
from iadg.experiments.runs.domains import list_domains
from iadg.experiments.runs.identity import settings_of
from iadg.experiments.tables import paper
from iadg.training.recipes.recipe import load_recipe


def plan(data, protocol="leave-one-out", sources=(), targets=(), splits="train-test"):
    options = DataOptions()
    return plan_protocol(list_domains(list(data), options), protocol, sources, targets, splits, options)


def names(datasets):
    return {data.name for data in datasets}


def folders(data):
    return {sample.record.video.split("/")[0] for sample in data.samples}


def test_each_standard_set_is_left_out_once(standard):
    found = plan(standard.values())
    assert found.columns == ["I&C&M → O", "O&M&I → C", "O&C&M → I", "O&C&I → M"]
    for trial in found.trials:
        assert len(trial.sources) == 3
        assert len(names(trial.sources + trial.targets)) == 4
    assert "the files of MSU-MFSD differ in number from the official release" in found.notes


def test_limited_sources_train_once_for_both_targets(standard):
    (trial,) = plan(standard.values(), "limited").trials
    assert names(trial.sources) == {"MSU-MFSD", "Replay-Attack"}
    tested = {column: target.name for column, target in zip(trial.columns, trial.targets, strict=True)}
    assert tested == {"M&I → C": "CASIA-FASD", "M&I → O": "OULU-NPU"}


def test_datasets_are_named_by_letter_name_folder_or_path(standard):
    found = plan(
        standard.values(), sources=["m", "replay-attack"], targets=[standard["O"], standard["C"].name]
    )
    assert found.columns == ["M&I → O", "M&I → C"]
    assert found.trials[0].digests == plan(standard.values(), "limited").trials[0].digests


@pytest.mark.parametrize(
    ("splits", "trained", "validated", "tested"),
    [
        ("train-test", {"train"}, {"devel"}, {"Test_files"}),
        ("ssdg", {"train", "test"}, set(), {"Train_files", "Test_files"}),
    ],
)
def test_the_choice_of_splits(standard, splits, trained, validated, tested):
    (trial,) = plan(standard.values(), sources=["I"], targets=["O"], splits=splits).trials
    split = split_sources(trial.sources, 0, seed=0)
    assert {sample.record.video.split("/")[0] for _, sample in split.train} == trained
    assert {sample.record.video.split("/")[0] for _, sample in split.val} == validated
    assert folders(trial.targets[0]) == tested


def test_oulu_has_fourteen_folds_of_the_published_sizes(standard):
    found = plan([standard["O"]], "oulu")
    sizes = Counter()
    for trial in found.trials:
        splits = Counter(sample.record.split for sample in trial.sources[0].samples)
        # One subject a split here, and 20, 15 and 20 in the release.
        sizes[
            trial.columns[0], 20 * splits["train"], 15 * splits["val"], 20 * len(trial.targets[0].samples)
        ] += 1
    assert sizes == {
        ("Protocol 1", 1200, 900, 600): 1,
        ("Protocol 2", 1080, 810, 1080): 1,
        ("Protocol 3", 1500, 1125, 300): 6,
        ("Protocol 4", 600, 450, 60): 6,
    }


def test_an_oulu_table_spreads_over_folds(standard, tmp_path):
    table = benchmark(standard["O"], tmp_path, ["shortcuts"], protocol="oulu")
    *_, cells = columns = table.sections[0].rows[0].cells
    assert [len(column["acer"].values) for column in columns] == [1, 1, 6, 6]
    assert cells["acer"].mean == pytest.approx((cells["apcer"].mean + cells["bpcer"].mean) / 2)


def test_two_copies_of_a_standard_target_get_a_column_each(standard, tmp_path):
    second = shutil.copytree(standard["C"], tmp_path / "second")
    table = benchmark(
        [*map(standard.get, "MIC"), second], tmp_path / "out", ["shortcuts"], sources=["M", "I"]
    )
    assert table.columns == ["M&I → C", str(second), "Mean"]


def test_one_name_stands_for_a_list_and_a_misspelt_key_is_never_ignored(cameras, tmp_path):
    assert benchmark(cameras[:2], tmp_path, "shortcuts", targets="phone").columns == ["phone"]
    with pytest.raises(UsageError, match="did you mean `val_fraction`"):
        benchmark(cameras[:2], tmp_path, "shortcuts", {"val_fracton": 0.5})


def test_ssdg_with_one_source_is_refused_before_any_run(cameras, tmp_path):
    with pytest.raises(UsageError, match="at least two"):
        benchmark(cameras[:2], tmp_path, ["shortcuts", "ssdg"])
    assert not (tmp_path / "runs").exists()


def test_the_papers_rows_are_quoted_on_the_standard_sets_alone(standard, tmp_path, cameras):
    table = benchmark(list(standard.values()), tmp_path, ["shortcuts"], protocol="limited", splits="ssdg")
    quoted = {(s.kind, row.label): row.cells for s in table.sections for row in s.rows if row.quoted}
    assert {kind for kind, _ in quoted} == {"oracle"}
    assert [cells["eer"].mean for cells in quoted["oracle", "IADG"][:2]] == [0.2407, 0.1847]
    for suffix in ("md", "tex", "html"):
        text = (tmp_path / f"limited.{suffix}").read_text("utf-8")
        assert "IADG (quoted)" in text
        assert "Splits ssdg" in text

    for data in (cameras[:2], [standard["C"], standard["M"]]):
        table = benchmark(data, tmp_path, ["shortcuts"])
        assert not any(row.quoted for section in table.sections for row in section.rows)


def test_ablations_default_to_the_papers_target(standard, tmp_path, monkeypatch):
    monkeypatch.setattr("iadg.experiments.runs.grid.work_through", lambda *_: (run for run in ()))
    (table,) = ablate(list(standard.values()), tmp_path, [3])
    assert table.columns == ["I&C&M → O"]
    quoted = [row.cells[0]["eer"].mean for row in table.sections[2].rows if row.quoted]
    assert quoted == [0.1975, 0.1694, 0.125, 0.0886]


def test_quoted_figures_are_the_papers(shared):
    text = (shared / "paper.txt").read_text("utf-8").replace("$", "").replace("\t8.6\t", "\t8.86\t")
    lines = [re.findall(r"\t(\d+\.\d\d)\b", line) for line in text.splitlines()]
    printed = [list(map(float, line)) for line in lines if line]
    ours = [
        [figure for setting in settings for figure in by_setting[setting]]
        for settings in (paper.LEAVE_ONE_OUT, paper.LIMITED)
        for by_setting in paper.COMPARED.values()
        if settings[0] in by_setting
    ]
    ablated = [list(variant.quoted) for variants in paper.VARIANTS.values() for variant in variants]
    assert sorted(ours) == sorted(printed[: len(ours)])
    assert ablated == printed[len(ours) :]


def test_later_methods_are_quoted_as_published(standard, shared, tmp_path):
    table = benchmark(list(standard.values()), tmp_path, "shortcuts")
    quoted = {row.label: row.cells for row in table.sections[2].rows}
    with (shared / "reference/published.csv").open() as file:
        published = {line["method"]: line for line in csv.DictReader(file)}
    for method in ("SSDG-R", "SA-FAS", "GAC-FAS"):
        for column, cells in zip(table.columns[:4], quoted[method], strict=False):
            printed = [float(published[method][f"{name}_to_{column[-1]}"]) / 100 for name in ("hter", "auc")]
            assert [cells["eer"].mean, cells["auc"].mean] == pytest.approx(printed)
    assert paper.LATER_SOURCE in table.notes[-1]


@pytest.mark.parametrize("base", ["paper", "narrow", "frozen"])
def test_the_twenty_rows_of_the_ablations_are_sixteen_configurations(base):
    tables = {number: ablation_recipes(number, base, {"epochs": 7}) for number in range(3, 8)}
    uses = Counter(str(settings_of(recipe)) for rows in tables.values() for recipe in rows.values())
    assert (uses.total(), len(uses)) == (20, 16)
    assert uses[str(settings_of(load_recipe(base, {"epochs": 7})))] == 5
    assert [recipe.k_spoof for recipe in tables[5].values()] == [0.003, 0.0024, 0.0015, 0.0006, 0.0003]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"protocol": "loo"}, "unknown protocol"),
        ({"protocol": "limited"}, "needs one copy of"),
        ({"protocol": "oulu", "splits": "ssdg"}, "its own splits"),
        ({"protocol": "limited", "targets": ["phone"]}, "its own sources"),
        ({"targets": ["tablet"]}, "names none of the given datasets: webcam, phone"),
        ({"sources": ["phone"], "targets": ["phone"]}, "both a source and a target"),
        ({"sources": ["phone", "webcam"]}, "none is left"),
        ({"seeds": 0}, "nothing to run"),
    ],
)
def test_wrong_requests_are_named(cameras, tmp_path, arguments, message):
    with pytest.raises(UsageError, match=message):
        benchmark(cameras[:2], tmp_path, **arguments)


def test_an_ablation_refuses_an_override_of_what_it_varies():
    with pytest.raises(UsageError, match="sets `style` itself"):
        ablation_recipes(6, "paper", {"style": "ssa"})


def test_a_copy_of_a_source_is_told_apart_and_flagged(cameras, tmp_path):
    original = cameras[0]
    copy = shutil.copytree(original, tmp_path / original.name)
    found = plan([original, copy])
    assert found.columns == [str(original), str(copy)]
    assert any("trained on 16 of the 16 files" in note for note in found.overlaps)


def test_a_target_with_one_class_is_refused_before_training(cameras, tmp_path):
    source, other = cameras[:2]
    shutil.copytree(other / "live", tmp_path / "half" / "live")
    with pytest.raises(IadgError, match="half has no spoof face"):
        plan([source, tmp_path / "half"], targets=["half"])


@pytest.mark.parametrize(("recipe", "message"), [("tune", "fine-tunes"), ("accurate", "none of the heads")])
def test_a_recipe_without_the_papers_parts_cannot_be_ablated(recipe, message):
    with pytest.raises(UsageError, match=message):
        ablation_recipes(3, recipe, {})
