"""Reads labelled pictures and videos in many layouts, and prepares their faces for training."""

from iadg.datasets.prepared.patches import Prepared, Sample
from iadg.datasets.prepared.prepare_and_open import open_data, open_for_training, prepare
from iadg.datasets.readers.base import Facts, Reader
from iadg.datasets.readers.layouts import index, register_reader
from iadg.datasets.records import DataOptions, Dataset, Record

__all__ = [
    "DataOptions",
    "Dataset",
    "Facts",
    "Prepared",
    "Reader",
    "Record",
    "Sample",
    "index",
    "open_data",
    "open_for_training",
    "prepare",
    "register_reader",
]
