"""Everything that a run found out, as plain data for the output files and the report."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from softbow.classifiers.calibration import Calibration
from softbow.classifiers.metrics import Predictions
from softbow.classifiers.review import Review
from softbow.core.arrays import Array, FloatArray, IntArray
from softbow.core.items import Item, Split
from softbow.core.truth import Truth, class_sizes
from softbow.datasets.copies import Copies
from softbow.datasets.listing import Listing, ResultFiles
from softbow.storage.decision_blocks import Decisions
from softbow.storage.keys import digest

FOLLOWED = 10


@dataclass
class DatasetOutcome:
    """One dataset as the arms saw it. Arms that share one were scored on the same splits."""

    name: str
    items: list[Item]
    classes: list[str]
    truth: Truth
    groups: IntArray
    """A number for each item's group, or 0 if it has none."""
    multilabel: bool
    splits: list[Split]
    skipped: dict[int, str]
    """Item index to the reason that it was left out."""
    blank: list[int]
    """Items that are flat or gave no descriptor. They are kept."""
    duplicates: list[list[int]]
    """Sets of items that are copies of each other."""
    result_files: ResultFiles | None = None
    similarities: dict[int, float] = field(default_factory=dict)
    """For each near copy, its highest correlation with another. Identical items have none."""
    digest: str = ""
    """A hash of the items' names, labels and contents."""
    given_groups: Sequence[str | None] = ()
    """Each item's group as the data gives it, without those of copies. Empty if it gives none."""

    @classmethod
    def of(
        cls,
        listing: Listing,
        splits: list[Split],
        skipped: dict[int, str],
        blank: list[int],
        digests: Sequence[str | None],
        copies: Copies,
        as_given: Listing | None = None,
    ) -> "DatasetOutcome":
        """Describe a listing that has been read. A skipped item has no digest.

        `as_given` is the listing before copies were put in groups.
        """
        given = as_given or listing
        groups = [item.group for item in given.items] if given.groups.any() else ()
        content = digest(listing.names, listing.truth, [*filter(None, digests)])
        data = listing.name, listing.items, listing.classes, listing.truth, listing.groups
        problems = skipped, blank, copies.sets, listing.result_files, copies.similarities
        return cls(*data, listing.multilabel, splits, *problems, content, groups)

    def units(self, indices: IntArray) -> IntArray:
        """Number these items' groups from 0. An item with none makes one with its copies."""
        keys = np.arange(len(self.items))
        for copies in self.duplicates:
            keys[copies] = copies[0]
        return np.unique(np.where(self.groups, -self.groups, keys)[indices], return_inverse=True)[1]

    def leaking(self, split: Split) -> IntArray:
        """List a split's test items that have a copy among its training or validation items."""
        members = np.array([index for copies in self.duplicates for index in copies], int)
        sets = np.repeat(np.arange(len(self.duplicates)), [*map(len, self.duplicates)])
        seen = sets[np.isin(members, np.r_[split.train, split.val], kind="table")]
        return members[np.isin(sets, seen) & np.isin(members, split.test, kind="table")]


@dataclass
class SigmaCurve:
    """Reconstruction error against sigma (Koniusz and Mikolajczyk, eq. 6) for one codebook."""

    label: str
    """Such as "kmeans, 1000 words, 5 neighbors"."""
    sigmas: FloatArray
    errors: FloatArray
    """(draws, sigmas): the mean squared error of a descriptor."""
    optima: FloatArray
    """(draws,): the sigma of least error in each draw."""
    least: FloatArray
    """(draws,): the error there."""
    best: float
    """What `sigma: auto` takes."""


@dataclass
class SplitOutcome:
    """One arm on one split."""

    error: str | None = None
    """Why it failed. A failed split has nothing else."""
    values: dict[str, float] = field(default_factory=dict)
    """Columns of results.csv. Any may be missing: accuracy, balanced_accuracy, top5_accuracy, map,
    sigma, reconstruction_error, dimensions, C, ridge, sigma.<channel>, weight.<kernel>."""
    average_precisions: FloatArray | None = None
    """(classes,). NaN for a class with no test item."""
    predictions: Predictions | None = None
    """Of the test items. None under `classifier: none`."""
    decisions: Decisions | None = None
    """Where the decision values behind those lie."""
    probabilities: FloatArray | None = None
    """Of the test items' labels, if other items could calibrate them."""


class GroupOutcome(NamedTuple):
    """What became of the tested groups. Every array is (groups,)."""

    names: list[str]
    classes: IntArray
    labels: IntArray
    scores: FloatArray
    probabilities: FloatArray
    items: IntArray


@dataclass
class ArmOutcome:
    name: str
    axes: dict[str, str]
    """The arm's label on each axis of the sweep."""
    settings: dict[str, Any]
    """The arm's whole config, with every default."""
    fit_on: str
    dataset: DatasetOutcome
    splits: list[SplitOutcome]
    curves: list[SigmaCurve]
    """Of the first split: one for each channel that has a sigma."""
    published: str | None
    """The paper's figure for this arm in percent, as printed, such as "82.70 ± 0.39"."""
    calibration: Calibration | None = None
    """That of the model, if it was scored on items that took no part in it."""
    calibration_decisions: list[Decisions] = field(default_factory=list)
    """Decisions on items that no split tests, so that their labels can be reviewed too."""
    review: Review | None = None
    """The best arm of each dataset has one."""
    without_leaks: tuple[float, int] | None = None
    """If the best arm has test items with a copy that it learned from: its score without them, and
    their number."""
    map_deviations: FloatArray | None = None
    """If mAP ranks it: how far that of each bootstrap sample lies from their mean, or NaN."""
    is_balanced: bool = False
    """Whether its decisions and probabilities take all classes to be equally frequent."""
    recalled: Sequence[str] = ()
    """The classes for which a recall was asked."""
    is_one_class: bool = False
    """Whether its classes are the one that it was trained on, and all else."""
    groups: GroupOutcome | None = None

    def key_classes(self) -> list[int]:
        """List the classes whose recall is stated: those asked for, or else the rarer of two."""
        if self.is_one_class:
            return [1]
        has_two = len(self.dataset.classes) == 2 and not self.dataset.multilabel
        return [*map(self.dataset.classes.index, self.recalled)] or self._by_size()[:has_two]

    def threshold_classes(self) -> list[int]:
        """List the classes that get operating points: the key classes, or else the rarest."""
        return [] if self.dataset.multilabel else self.key_classes() or self._by_size()[:FOLLOWED]

    def _by_size(self) -> list[int]:
        return [*np.argsort(class_sizes(self.dataset.truth), kind="stable").tolist()]

    def predicted(self) -> Iterator[tuple[int, IntArray, Predictions]]:
        """Yield the number, the test items and the predictions of each split that has them."""
        for number, split in enumerate(self.splits):
            if split.predictions is not None:
                yield number, self.dataset.splits[number].test, split.predictions

    def held_out(self) -> list[Decisions]:
        """List the decisions of the splits that have them."""
        return [split.decisions for split in self.splits if split.decisions is not None]


@dataclass
class Mistake:
    item: int
    label: str
    score: float
    picture: Array
    """A square uint8 RGB thumbnail."""
    heat: Array | None = None
    """The whole picture under the heat map of the wrong class."""


@dataclass
class TypicalWord:
    label: str
    word: int
    patches: Array
    """(patches, side, side, 3) uint8: the image patches nearest to the word."""


@dataclass
class Evidence:
    """Pictures for the best arm of a dataset. Mistakes and words are of its first split."""

    arm: str
    mistakes: list[Mistake]
    words: list[TypicalWord]
    doubts: list[Mistake] = field(default_factory=list)
    """The likeliest wrong labels. The score of each is a probability."""


@dataclass
class StageTally:
    seconds: float = 0.0
    computed: int = 0
    reused: int = 0


@dataclass
class Outcome:
    title: str
    config: dict[str, Any]
    """What config.yaml holds: it runs again as it is."""
    axes: list[str]
    """In sweep order. A list axis is named by its dotted key."""
    arms: list[ArmOutcome]
    rows: str | None
    columns: str | None
    """The axes of a paper's table, if the config names them."""
    metric: str
    """The score that ranks arms and that published figures refer to."""
    evidence: list[Evidence] = field(default_factory=list)
    stages: dict[str, StageTally] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    """Things that the user was told during the run, such as a codebook that was shrunk."""
    seconds: float = 0.0
    scored_by: str | None = None
    """How a single model was scored, such as "by 5-fold cross-validation". None for a sweep."""
    caveats: list[str] = field(default_factory=list)
    """What that score does not mean, or why there is none."""
    baseline: str | None = None
    """The arm that others are compared with. By default, the best."""
    store: str | None = None

    @property
    def is_of_model(self) -> bool:
        """Whether `train` or `evaluate` scored one model, and not `run` a sweep."""
        return self.scored_by is not None
