"""The measures of how much DKG, CSA and AIAW do, and the options that raise them."""

import numpy as np
import pytest
import torch

from iadg.nn.activity import kernel_variation, mask_kept, recorded_kernels
from iadg.nn.aiaw import AIAW
from iadg.nn.csa import spread_out
from iadg.nn.dkg import DKG, normalise_kernels


@pytest.mark.parametrize("normalised", [False, True])
def test_kernel_variation_is_the_spread_between_pictures_over_the_size(x, normalised):
    dkg, means = DKG(6, 4).double().requires_grad_(False), x[:, :3].numpy().mean((2, 3))
    if normalised:
        normalise_kernels(dkg)
        means = (means - means.mean(1, keepdims=True)) / means.std(1, keepdims=True)
    kernels = dkg.dynamic.a.numpy() * means[..., None, None] + dkg.dynamic.b.numpy()
    with recorded_kernels(dkg) as made:
        dkg(x[:1]), dkg(x[1:])
    dkg(x + 1)
    assert kernel_variation(made) == pytest.approx(np.sqrt(kernels.var(0).mean() / (kernels**2).mean()))


def test_spread_styles_keep_their_mean_and_a_positive_deviation():
    styles = torch.tensor([[1, 0.9, 0.1], [3, 1.1, 1.9]])[:, [0, 0, 1, 2]]
    expected = torch.tensor([[-2, -2, 0.6, 0.025], [6, 6, 1.4, 4.6]])
    torch.testing.assert_close(spread_out(styles, 4), expected)
    assert torch.equal(spread_out(styles, 1), styles)


@pytest.mark.parametrize(("memory", "kept"), [(0, 0), (0.8, 1)])
def test_with_memory_a_mask_outlasts_one_odd_epoch(memory, kept):
    aiaw, changes = AIAW(3, 1 / 9, 1 / 9, memory), torch.zeros(2, 2, 3, 3)
    changes[0, :, 0, 1] = changes[1, :, 1, 2] = 1
    for change in changes[[0, 0, 1]]:
        earlier = aiaw.masks.clone()
        aiaw.collect(change, 0 * change, torch.arange(2))
        aiaw.renew()
    assert mask_kept(earlier, aiaw.masks) == kept
