"""The modules that the paper's ablations put in the place of DKG, CSA and AIAW."""

import itertools

import numpy as np
import pytest
import torch

from iadg.nn import CSA, covariance, instance_norm
from iadg.nn.alternatives import GIW, ISW, IW, SHM, SSA, MixStyle
from iadg.nn.csa import style_of
from iadg.nn.dkg import KERNELS

LABELS = torch.tensor([1, 0, 1, 0, 0])
COUNTS = torch.tensor([3, 2])


@pytest.mark.parametrize(
    ("kind", "linear", "kernels"), [("static", True, 36), ("dynamic", False, 2), ("dkg", False, 11)]
)
def test_only_a_dynamic_kernel_depends_on_its_input(x, kind, linear, kernels):
    layer = KERNELS[kind](6, 4).double()
    assert torch.allclose(layer(2 * x), 2 * layer(x)) == linear
    assert sum(weight.numel() for weight in layer.parameters()) == 9 * kernels + 6 * 4


def test_ssa_takes_the_whole_style_of_another_sample_of_either_class(x):
    taken = set()
    for _ in range(60):
        distance, donors = torch.cdist(style_of(SSA()(100 * x, LABELS)), style_of(100 * x)).min(1)
        assert distance.max() < 1e-2
        taken |= set(enumerate(donors.tolist()))
    assert taken == set(itertools.permutations(range(5), 2))


def test_mixstyle_mixes_two_styles_with_a_weight_from_beta():
    torch.manual_seed(0)
    styles, labels = torch.tensor([[0.0, 1], [1, 3]]), torch.tensor([1, 0])
    mixed = torch.stack([MixStyle().draw(styles, labels)[0] for _ in range(1000)])
    torch.testing.assert_close(mixed[:, 1], 1 + 2 * mixed[:, 0])
    # Beta(α, α) has the variance 1 / (8α + 4).
    assert (mixed[:, 0].mean(), mixed[:, 0].var()) == pytest.approx((0.5, 1 / 4.8), rel=0.07)


@pytest.mark.parametrize(("kind", "crosses"), [(SHM, True), (CSA, False)])
def test_shm_has_one_bank_for_both_classes(x, kind, crosses):
    features, module = (x + 1000 * (1 - LABELS).view(5, 1, 1, 1)).float(), kind(6, size=4)
    module(features, LABELS)
    module.renew()
    assert torch.equal(*module.bank) == crosses
    assert any(module(features, LABELS)[LABELS == 1].mean() > 100 for _ in range(10)) == crosses


@pytest.mark.parametrize(
    ("kind", "entries"),
    [(IW, list(itertools.combinations(range(8), 2))), (GIW, [(0, 1), (2, 3), (4, 5), (6, 7)])],
)
def test_iw_and_giw_whiten_fixed_entries_of_the_original_branch(kind, entries):
    original, augmented = covariance(instance_norm(torch.randn(10, 8, 4, 4))).chunk(2)
    expected = np.mean([abs(sigma[entry]) for sigma in original for entry in entries])
    assert kind(8)(original, augmented, LABELS, COUNTS).item() == pytest.approx(expected)


def test_isw_masks_all_but_the_lowest_cluster_of_both_classes_v():
    torch.manual_seed(0)
    original = torch.rand(5, 6, 6)
    augmented = original + 0.01 * torch.rand(5, 6, 6)
    augmented[LABELS == 1, 0, 1] += 1
    augmented[LABELS == 0, 2, 4] += 1
    augmented[:, 3, 5] += 1
    isw = ISW(6)
    assert isw(original, augmented, LABELS, COUNTS) == 0
    isw.renew()
    assert [mask.nonzero().tolist() for mask in isw.masks] == 2 * [[[0, 1], [2, 4], [3, 5]]]
    torch.testing.assert_close(
        isw(original, augmented, LABELS, COUNTS), original[:, [0, 2, 3], [1, 4, 5]].mean()
    )
