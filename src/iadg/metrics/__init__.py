"""Scores to figures, with numpy alone."""

from iadg.metrics.csv_files import read_scores, write_scores
from iadg.metrics.rates import auc, eer, hter
from iadg.metrics.scores import Level, Scores
from iadg.metrics.summary import Summary, measure, summarise

__all__ = [
    "Level",
    "Scores",
    "Summary",
    "auc",
    "eer",
    "hter",
    "measure",
    "read_scores",
    "summarise",
    "write_scores",
]
