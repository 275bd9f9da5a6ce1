"""Each equation against a plain float64 version, written from the paper with loops."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from iadg.nn.aiaw import AIAW, covariance, mask_size, selective_mask, style_variance
from iadg.nn.csa import CSA, classmates, farthest_points, restyle, style_of
from iadg.nn.dkg import DKG
from iadg.nn.layers import Block, instance_norm

LABELS = torch.tensor([1, 0, 1, 0, 0])


def correlate(plane, kernel):
    padded, size = np.pad(plane, len(kernel) // 2), len(kernel)
    rows, columns = plane.shape
    return np.array(
        [[(padded[r : r + size, c : c + size] * kernel).sum() for c in range(columns)] for r in range(rows)]
    )


def convolve(planes, weight):
    return [sum(map(correlate, planes, filters, strict=True)) for filters in weight.detach().numpy()]


def normalise(sample):
    return np.array([(plane - plane.mean()) / np.sqrt(plane.var() + 1e-5) for plane in sample])


def sigma(sample):
    return np.array([[(one * other).mean() for other in sample] for one in sample])


@pytest.mark.parametrize("count", [1, 5])
def test_instance_norm(x, count):
    np.testing.assert_allclose(
        instance_norm(x[:count]), [normalise(s) for s in x[:count].numpy()], atol=1e-12
    )


def test_bfloat16_features_keep_float32_statistics():
    # bfloat16 cannot hold the mean of 100 and 100.5.
    x = torch.tensor([100.0, 100.5]).repeat(32).view(1, 1, 8, 8).bfloat16()
    assert instance_norm(x).float().unique().tolist() == [-1, 1]
    with torch.autocast("cpu", torch.bfloat16):
        assert covariance(x).item() == (100**2 + 100.5**2) / 2
        assert style_of(x)[0].tolist() == pytest.approx([100.25, 0.25], abs=1e-4)


def test_pooling_before_relu_is_the_papers_order(x):
    expected = torch.max_pool2d(torch.nn.functional.instance_norm(x).relu(), 2)
    torch.testing.assert_close(Block(torch.nn.Identity(), pool=True)(x), expected)


@pytest.mark.parametrize("count", [1, 5])
def test_eq_1_and_2_dkg(x, count):
    dkg = DKG(6, 4).double()
    a, b = dkg.dynamic.a.detach().numpy(), dkg.dynamic.b.detach().numpy()
    expected = []
    for sample in x[:count].numpy():
        dynamic = [correlate(plane, a * plane.mean() + b) for plane in sample[:3]]
        expected.append(convolve(dynamic + convolve(sample[3:], dkg.static.weight), dkg.fuse.weight))
    np.testing.assert_allclose(dkg(x[:count]).detach(), expected, atol=1e-12)


def test_dkg_and_instance_norm_have_exact_gradients(x):
    block = Block(DKG(4, 2)).double()
    assert torch.autograd.gradcheck(block, x[:2, :4, :3, :3].clone().requires_grad_())


def test_eq_3_to_5_csa(x):
    csa = CSA(6, size=4).double()
    csa.load_state_dict({"bank": torch.rand(2, 4, 12) + 0.5})
    torch.manual_seed(1)
    weights = torch.distributions.Dirichlet(torch.full((5, 4), 1 / 4, dtype=torch.float64)).sample().numpy()
    expected = []
    for sample, label, weight in zip(x.numpy(), LABELS, weights, strict=True):
        mean, deviation = np.split(weight @ csa.bank[label].numpy(), 2)
        expected.append(deviation[:, None, None] * normalise(sample) + mean[:, None, None])
    torch.manual_seed(1)
    np.testing.assert_allclose(csa(x, LABELS), expected, atol=1e-10)


def test_a_samples_own_style_is_detached(x):
    x.requires_grad_()
    own = style_of(x)
    restyle(x, own, torch.ones_like(own)).sum().backward()
    torch.testing.assert_close(x.grad, (1 / own[:, 6:, None, None]).expand_as(x))


def test_farthest_points_by_hand():
    points = torch.tensor([[0.0], [1], [2], [4], [10]])
    assert farthest_points(points, 4).flatten().tolist() == [10, 0, 4, 2]
    assert farthest_points(points[:2], 5).flatten().tolist() == [0, 1, 0, 1, 0]


@given(st.lists(st.integers(0, 1), min_size=1, max_size=12))
def test_classmates_are_others_of_the_same_class(labels):
    for index, partner in enumerate(classmates(torch.tensor(labels)).tolist()):
        assert labels[partner] == labels[index]
        assert (partner == index) == (labels.count(labels[index]) == 1)


@pytest.mark.parametrize("epochs", [0, 1, 2])
def test_a_spoof_style_never_reaches_a_live_sample(x, epochs):
    features, csa = (x + 1000 * (1 - LABELS).view(5, 1, 1, 1)).float(), CSA(6)
    for _ in range(epochs):
        csa(features, LABELS)
        csa.renew()
    assert csa.ready == bool(epochs)
    for _ in range(20):
        with torch.autocast("cpu", torch.bfloat16):
            means = csa(features, LABELS).mean((2, 3))
        assert means[LABELS == 1].abs().max() < 5
        assert (means[LABELS == 0] - 1000).abs().max() < 5


def test_the_bank_holds_only_the_last_epochs_styles(x):
    csa = CSA(6, size=2).double()
    for shift in (0, 100):
        csa(x + shift, LABELS)
        csa.renew()
    assert sorted(csa.bank[1].tolist()) == sorted(style_of(x + 100)[LABELS == 1].tolist())


def test_eq_6_and_7(x):
    one, other = (np.array([sigma(normalise(s)) for s in batch.numpy()]) for batch in (x, x**2))
    np.testing.assert_allclose(covariance(instance_norm(x)), one, atol=1e-12)
    mean = (one + other) / 2
    expected = ((one - mean) ** 2 + (other - mean) ** 2) / 2
    np.testing.assert_allclose(style_variance(torch.tensor(one), torch.tensor(other)), expected, atol=1e-15)


def test_eq_8_mask_sizes_and_places():
    assert [mask_size(k, c) for c in (384, 128) for k in (0.003, 0.0006)] == [442, 88, 49, 9]
    variance = torch.tensor([[9.0, 1, 3], [8, 9, 2], [8, 8, 9]])
    assert selective_mask(variance, 2).tolist() == [[0, 0, 1], [0, 0, 1], [0, 0, 0]]


def test_eq_9_aiaw(x):
    original, augmented = covariance(instance_norm(x)), covariance(instance_norm(x**2))
    aiaw = AIAW(6, k_live=5 / 36, k_spoof=2 / 36).double()
    assert aiaw(original[:2], augmented[:2], LABELS[:2]) == 0
    aiaw(original[2:], augmented[2:], LABELS[2:])
    aiaw.renew()

    expected, upper = 0.0, [(i, j) for i in range(6) for j in range(i + 1, 6)]
    for label, size in ((1, 5), (0, 2)):
        both = np.stack([original[label == LABELS], augmented[label == LABELS]])
        variance = both.var(0).mean(0)
        chosen = sorted(upper, key=variance.__getitem__)[-size:]
        expected += sum(np.mean([abs(s[entry]) for s in branch for entry in chosen]) for branch in both)
    assert aiaw(original, augmented, LABELS).item() == pytest.approx(expected, abs=1e-12)
