"""The base classes of classifiers."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field

from softbow.classifiers.data import BaseKernel, BlockData, Deferred, Labels, Rounds, TrainingData
from softbow.classifiers.kernels import KernelName
from softbow.classifiers.offsets import HeldOut, balancing_offsets, recall_notes, recall_offsets
from softbow.core import plugins
from softbow.core.arrays import Array, BoolArray, FloatArray, ratio
from softbow.core.errors import InputError, RunError
from softbow.core.section import Section
from softbow.core.text import suggestion
from softbow.core.truth import Truth, balancing_weights, class_sizes

MOST_RUNS = 4096

Attrs = dict[str, Any]
Parameters = dict[str, Any]
"""The fitted form of a classifier: arrays and JSON values, which a model saves."""


class Trained(NamedTuple):
    """What the store keeps of one fit."""

    arrays: dict[str, Array]
    """Those of `train` include `decisions`, (test items, classes)."""
    attrs: dict[str, Any]
    """JSON values. They include `values`, which become columns of results.csv."""


class ProblemSize(NamedTuple):
    """The counts that the cost of one fit depends on."""

    training_items: int
    items: int
    dimensions: int
    classes: int
    kernels: int


class Cost(NamedTuple):
    """What one fit takes."""

    memory: int
    """The bytes that its largest task holds."""
    operations: float = 0
    """Its time, as that of so many multiplications and additions in a matrix product."""
    advice: str = "Use classifier.kind=linear, which holds neither signatures nor a kernel matrix."
    """What to do if there is too little memory."""
    states: int = 0
    """The bytes that a solver's states take in the store until it has finished."""


class Classifier(Section):
    """A way to learn decision values from signatures, for each class against the rest.

    A plug-in defines `fit` and `decide`. The built-in kinds define `train` or `plan`,
    `fitted_form` and `decisions`, and never hold all signatures.

    Attributes
    ----------
    needs : str
        What a fit reads: all "signatures" or the "kernel" matrix, in `train` on one worker;
        "blocks" of signatures, in the tasks that `plan` lays out; or "nothing".
    """

    kind: str

    needs: ClassVar[Literal["signatures", "kernel", "blocks", "nothing"]] = "signatures"
    is_one_class: ClassVar[bool] = False

    @classmethod
    def accepts_version(cls, version: int) -> bool:
        """Also accept earlier versions of a built-in kind, which differ only in how they fit."""
        return super().accepts_version(version) if cls.plugin else 1 <= version <= cls.version

    def fit(self, signatures: FloatArray, truth: BoolArray) -> dict[str, Array]:
        """Learn from the training items.

        Parameters
        ----------
        signatures : float32 array of shape (items, dimensions)
            The channels are concatenated.
        truth : bool array of shape (items, classes)
            Whether each item has each class.

        Returns
        -------
        dict of str to array
            Everything that `decide` needs. It is saved with a model.
        """
        raise NotImplementedError("define fit(self, signatures, truth)")

    def decide(self, parameters: dict[str, Array], signatures: FloatArray) -> FloatArray:
        """Compute the decision values of some items.

        Parameters
        ----------
        parameters : dict of str to array
            What `fit` returned.
        signatures : float32 array of shape (items, dimensions)

        Returns
        -------
        array of shape (items, classes)
            The higher a value, the likelier the class.
        """
        raise NotImplementedError("define decide(self, parameters, signatures)")

    def default_kernel(self) -> KernelName:
        """Return the kernel of the channels that name none."""
        return "linear"

    def unused_with_one_kernel(self) -> dict[str, str]:
        """Do what `unused_keys` does, for signatures of one channel and one part."""
        return {}

    def has_part_weights(self) -> bool:
        """Tell whether each part of a channel's signature gets a kernel weight of its own."""
        return False

    def is_balanced(self) -> bool:
        """Tell whether it decides as if all classes were equally frequent."""
        return False

    def recalls(self) -> dict[str, float]:
        """Give the classes for which a recall is asked, each with that share."""
        return {}

    def uses_unlabelled(self) -> bool:
        """Tell whether it learns from items without labels too."""
        return False

    def for_guessing(self) -> Self:
        """Return a copy without the keys that `suggest` has no use for."""
        keys = {"recall": None, "self_training": False}
        return self.model_copy(update={k: v for k, v in keys.items() if k in self.later_keys})

    def check_classes(self, classes: Sequence[str], multilabel: bool) -> None:
        """Raise InputError if its keys do not suit a dataset's classes."""

    def also_reads(self, labels: Labels) -> list[object]:
        """List what a fit depends on besides the truth and the folds, for its key in the store."""
        return []

    def cost(self, size: ProblemSize) -> Cost:
        """Estimate the memory and the time of one fit."""
        return Cost(2 * 4 * size.items * size.dimensions)

    def model_bytes(self, size: ProblemSize, kernels: Sequence[BaseKernel]) -> int:
        """Estimate the memory that it takes to put a fit into the form that a model saves."""
        return 8 * size.dimensions * size.classes

    def train(self, data: TrainingData) -> Trained:
        """Tune and fit on one split, and compute the decision values of its test items."""
        training, test = data.signatures(data.split.train), data.signatures(data.split.test)
        with plugins.calling(self):
            fitted = self.fit(training, data.labels.training.copy())
            if not isinstance(fitted, dict) or not all(str(key).isidentifier() for key in fitted):
                raise RunError('fit must return a dict of arrays, with names such as "means"')
            arrays = {k: plugins.checked(v, f'"{k}"', None, None) for k, v in fitted.items()}
        decisions = self.decisions(arrays, test, data.labels.truth.shape[1])
        stored = {f"fitted-{name}": array for name, array in arrays.items()}
        return Trained({"decisions": decisions, **stored}, {"values": {}})

    def plan(self, data: BlockData) -> Rounds[Deferred]:
        """Plan to tune and fit on blocks of signatures. The deferred value is a `Trained`."""
        raise NotImplementedError

    def as_tuned(self, values: dict[str, float]) -> Self:
        """Return a copy with the values that tuning chose, whose decisions have the same scale."""
        keys = values.keys() & type(self).model_fields
        return self.model_copy(update={key: values[key] for key in keys})

    def fitted_form(self, trained: Trained, data: TrainingData) -> Parameters:
        """Turn what the store keeps into parameters that need no store and no training items."""
        arrays = trained.arrays.items()
        return {name.removeprefix("fitted-"): a for name, a in arrays if name != "decisions"}

    def decisions(self, parameters: Parameters, signatures: FloatArray, classes: int) -> FloatArray:
        """Compute (items, classes) decision values from (items, dimensions) signatures."""
        if not len(signatures):
            return np.zeros((0, classes), np.float32)
        with plugins.calling(self):
            values = self.decide(deepcopy(parameters), signatures.copy())
            return plugins.checked(values, "decision values", (len(signatures), classes))

    def relevance(
        self, parameters: Parameters, signature: FloatArray, label: int, classes: int
    ) -> FloatArray:
        """Estimate what each value of a (dimensions,) signature adds to one class's decision.

        By default runs of values are set to 0 in turn, and each run shares the drop by energy.
        """
        runs = np.arange(len(signature)) * min(MOST_RUNS, len(signature)) // len(signature)
        batches = np.array_split(np.arange(-1, runs[-1] + 1), runs[-1] // 64 + 1)
        without = (signature * (runs != batch[:, None]) for batch in batches)
        decisions = np.vstack([self.decisions(parameters, rows, classes) for rows in without])
        drops = decisions[0, label] - decisions[1:, label]
        energy = np.square(signature, dtype=float)
        return energy * ratio(drops, np.bincount(runs, energy))[runs]


class NoClassifier(Classifier):
    """Stop at the signatures. Labels are not needed."""

    kind: Literal["none"] = "none"

    needs: ClassVar = "nothing"

    def cost(self, size: ProblemSize) -> Cost:
        return Cost(0)

    def decisions(self, parameters: Parameters, signatures: FloatArray, classes: int) -> FloatArray:
        raise InputError("This model has no classifier: it was trained with classifier: none.")


class Adjustable(Classifier):
    """A classifier that can balance its classes, and set a class's threshold to reach a recall."""

    class_weight: Literal["none", "balanced"] = Field(
        "none",
        description="`balanced` makes every class count the same: `svm` and `linear` weight the "
        "items, and `kda` and `ridge` move their thresholds.",
    )
    recall: dict[str, Annotated[float, Field(gt=0, lt=1)]] | None = Field(
        None, description="For some classes, the share of their new items that must be caught."
    )

    later_keys: ClassVar[tuple[str, ...]] = ("recall",)
    balances_by_offsets: ClassVar[bool] = False

    def __hash__(self) -> int:
        return hash(self.model_dump_json())

    def is_balanced(self) -> bool:
        return self.class_weight == "balanced"

    def recalls(self) -> dict[str, float]:
        return self.recall or {}

    def check_classes(self, classes: Sequence[str], multilabel: bool) -> None:
        if self.recall and multilabel:
            raise InputError("classifier.recall needs one label an item. Leave it out.")
        for name in (name for name in self.recall or () if name not in classes):
            fix = suggestion(name, classes)
            raise InputError(f'classifier.recall: there is no class "{name}". {fix}')

    def also_reads(self, labels: Labels) -> list[object]:
        recalled = [labels.classes.index(name) for name in self.recall or ()]
        return [["offsets", labels.groups, recalled]] if self.has_offsets(labels) else []

    def item_weights(self, truth: Truth) -> FloatArray:
        """Return (items,) weights that average 1. Several labels count as the rarest of them."""
        if self.balances_by_offsets or not self.is_balanced():
            return np.ones(truth.shape[0])
        weights = balancing_weights(truth)
        weights[weights == 0] = 1 / max(int(np.sum(weights == 0)), 1)
        return weights / weights.mean()

    def has_offsets(self, labels: Labels, tolerance: float = 1) -> bool:
        """Tell whether a fit needs offsets. Class sizes within this factor count as even."""
        sizes = class_sizes(labels.training)
        balances = self.balances_by_offsets and self.is_balanced() and not labels.multilabel
        is_wanted = bool(self.recall) or (balances and sizes.max() > tolerance * sizes.min())
        return is_wanted and bool(np.ptp(labels.folds))

    def offsets(self, held_out: HeldOut, classes: Sequence[str]) -> tuple[FloatArray, Attrs]:
        """Return what to add to each class's bias, and the attributes that tell of `recall`."""
        offsets: FloatArray = np.zeros(len(held_out.sizes))
        if self.balances_by_offsets and self.is_balanced():
            offsets = balancing_offsets(held_out)
        if not self.recall:
            return offsets, {}
        shares = {classes.index(name): share for name, share in self.recall.items()}
        held_out = held_out._replace(decisions=held_out.decisions + offsets)
        shifts = recall_offsets(held_out, shares)
        return offsets + shifts, {
            "shifts": shifts.tolist(),
            "recall_notes": recall_notes(held_out, shares, shifts, classes),
        }


def decade(value: float) -> float:
    """Round to a power of ten. This places tuning grids to suit signatures of any scale."""
    return float(10 ** np.round(np.log10(value))) if value > 1e-30 else 1.0


def middle_best(scores: FloatArray) -> int:
    """Return the place of the highest score on a grid, or the middle one of those that tie."""
    best = np.flatnonzero(scores == scores.max())
    return int(best[len(best) // 2])
