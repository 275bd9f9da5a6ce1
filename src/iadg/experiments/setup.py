"""The arguments that `benchmark` and `ablate` share."""

from collections.abc import Sequence
from dataclasses import dataclass

from iadg.datasets import DataOptions
from iadg.errors import UsageError
from iadg.evaluation.scoring import distinct_paths
from iadg.experiments.protocols import Plan, plan_protocol
from iadg.experiments.runs.domains import SPLITS, Domain, Splits, list_domains
from iadg.files import StrPath, as_list
from iadg.metrics import Level
from iadg.metrics.scores import check_level


@dataclass(frozen=True, kw_only=True)
class Setup:
    """Which data trains and which tests, how often, and where. `benchmark` and `ablate` take these keywords.

    Attributes:
        sources: The datasets to train on, by path or name. By default, all but the target.
        targets: The datasets to test on. By default, each that is not a named source.
        folds: Leave the targets out in this many groups, with one run for each group.
        extra: More datasets to train on, which are never tested on. They may hold live faces alone.
        splits: "train-test", or "ssdg", which uses train and test on both sides and no dev split.
        seeds: How many times to repeat each run, from the recipe's seed upwards.
        level: Whether to count each "video" or each "frame".
        reference: The label of the row that the others are compared with.
        deployable_only: Score the targets once, and not after every epoch.
        jobs: How many runs to train at a time on this machine.
        scheduler: The address of a Dask cluster to train on.
        options: How to read the data.
    """

    sources: Sequence[StrPath] = ()
    targets: Sequence[StrPath] = ()
    folds: int | None = None
    extra: StrPath | Sequence[StrPath] = ()
    splits: Splits = "train-test"
    seeds: int = 1
    level: Level = "video"
    reference: str | None = None
    deployable_only: bool = False
    jobs: int = 1
    scheduler: str | None = None
    options: DataOptions | None = None

    def __post_init__(self) -> None:
        if self.seeds < 1:
            raise UsageError("nothing to run: ask for at least one seed")
        check_level(self.level)
        if self.splits not in SPLITS:
            raise UsageError(f"unknown splits {self.splits!r}; choose from {', '.join(SPLITS)}")
        if self.scheduler is not None and self.jobs > 1:
            raise UsageError("each worker of --scheduler takes one run at a time; drop --jobs")
        if self.scheduler == "":
            raise UsageError("--scheduler needs an address, such as tcp://10.0.0.1:8786")

    @property
    def data_options(self) -> DataOptions:
        return self.options or DataOptions()

    def list_data(self, data: StrPath | Sequence[StrPath]) -> tuple[list[Domain], list[Domain]]:
        """The datasets of `data`, and those of `extra`. None of their files is opened."""
        count = len(distinct_paths(data := as_list(data)))
        domains = list_domains([*data, *as_list(self.extra)], self.data_options)
        return domains[:count], domains[count:]

    def plan(self, protocol: str, domains: Sequence[Domain], extras: Sequence[Domain]) -> Plan:
        """Prepares the data, and decides what each run trains on and is tested on."""
        return plan_protocol(
            domains, protocol, self.sources, self.targets, self.splits, self.data_options, self.folds, extras
        )
