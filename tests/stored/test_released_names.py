"""Every name that version 0.1's manual and examples told users to import is still in the same place."""

from importlib import import_module

import pytest

NAMES = {
    "iadg": "IadgError load",
    "iadg.datasets": "DataOptions Facts Reader index prepare register_reader",
    "iadg.errors": "UsageError",
    "iadg.evaluation": "calibrate evaluate",
    "iadg.experiments.benchmarking": "ablate benchmark",
    "iadg.experiments.explain": "explain",
    "iadg.experiments.released": "import_checkpoint",
    "iadg.inference.check": "draw_prompts",
    "iadg.media": "Frame Limits MediaError TooLargeError Video",
    "iadg.methods": "Mark Method Settings",
    "iadg.metrics": "auc eer hter",
    "iadg.nn": "AIAW Backbone CSA DKG Features covariance instance_norm ranks",
    "iadg.plugins": "load_plugins",
    "iadg.server.app": "create_app",
    "iadg.server.limits": "ServerLimits",
    "iadg.training": "register_backbone train",
    "iadg.training.deploy": "export export_int8",
}


@pytest.mark.parametrize("module", NAMES)
def test_the_names_of(module):
    assert [name for name in NAMES[module].split() if not hasattr(import_module(module), name)] == []
