import pytest
import torch


@pytest.fixture
def x():
    torch.manual_seed(0)
    return torch.randn(5, 6, 7, 8, dtype=torch.float64) * torch.rand(5, 6, 1, 1) + torch.randn(5, 6, 1, 1)
