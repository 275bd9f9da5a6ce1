import pytest
import torch

from iadg.errors import UsageError
from iadg.experiments.runs import worker
from iadg.training.loop.hardware import choose_device


@pytest.fixture
def gpus(monkeypatch):
    """As torch reports two cards: NVML counts them whether or not the driver can start them."""

    def install(driver_works):
        monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: driver_works)
        monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)

    return install


@pytest.mark.parametrize(("driver_works", "device", "taken"), [(True, "cuda", [1]), (False, "cpu", [])])
def test_a_gpu_is_taken_only_if_its_driver_starts(gpus, monkeypatch, driver_works, device, taken):
    gpus(driver_works)
    assert choose_device("auto").type == device
    monkeypatch.setattr(torch.cuda, "set_device", (chosen := []).append)
    worker._take_hardware(torch.get_num_threads(), gpu=3)
    assert chosen == taken


def test_asking_for_such_a_gpu_names_the_driver(gpus):
    gpus(driver_works=False)
    with pytest.raises(UsageError, match="driver may be too old"):
        choose_device("cuda:1")
