from iadg.experiments.demo import run_demo


def test_the_demo_learns_and_says_that_it_is_simulated(tmp_path):
    figures = run_demo(tmp_path, epochs=8)
    assert figures["auc"] > 0.8
    assert figures["seen_in_training"] == []
    assert "The data is simulated" in (tmp_path / "evaluation/report.html").read_text("utf-8")
