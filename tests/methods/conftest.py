import numpy as np
import pytest
import torch

from iadg.methods.batch import Batch


@pytest.fixture
def batch(portrait):
    torch.manual_seed(0)
    labels = torch.tensor([1, 1, 1, 0, 0, 0])
    tiles = [portrait[row : row + 64, 180:244] for row in range(40, 400, 60)]
    return Batch((torch.tensor(np.stack(tiles)),), labels, labels.float(), torch.rand(6, 8, 8))
