"""The memory that the driver and the workers will need, and the refusal of what cannot fit."""

from collections.abc import Mapping, Sequence

from softbow.core.errors import InputError
from softbow.core.items import Split
from softbow.planning.binding import BoundArm
from softbow.runtime.cluster import resources
from softbow.stages.classify import problem_size

DRIVER_BYTES = 230 * 10**6
"""The driver with its libraries and the scheduler."""
ITEM_BYTES, EXTRACTION_BYTES, SPLIT_BYTES = 850, 40, 30
"""The driver's bytes for an item, besides its path: in any run, more for each kind of descriptor,
and more for each split."""

SplitsByArm = Mapping[BoundArm, Sequence[Split]]
"""The splits that each arm is fitted on."""


def driver_memory(fits: SplitsByArm, *, with_model: bool) -> int:
    """Estimate the most bytes that the driver holds: a few for each item, and any model."""
    total = DRIVER_BYTES
    for listing in {bound.listing for bound in fits}:
        arms = [bound for bound in fits if bound.listing is listing]
        extractions = {extraction for bound in arms for extraction in bound.extractions}
        each = ITEM_BYTES + 3 * len(listing.items[0].path) + EXTRACTION_BYTES * len(extractions)
        total += len(listing.items) * (each + SPLIT_BYTES * sum(len(fits[arm]) for arm in arms))
    for bound, (final, *_) in fits.items() if with_model else ():
        size = problem_size(final, bound.base_kernels(), len(bound.listing.classes))
        total += bound.classifier_for(final).model_bytes(size, bound.base_kernels())
    return total


def check_memory(fits: SplitsByArm, worker_memory: int, *, with_model: bool) -> None:
    """Refuse a fit that is too large for a worker, and a run that is too large for the driver."""
    for bound, splits in fits.items():
        kernels = bound.base_kernels()
        for split in splits:
            classifier = bound.classifier_for(split)
            cost = classifier.cost(problem_size(split, kernels, len(bound.listing.classes)))
            if cost.memory > worker_memory:
                raise InputError(
                    f"{bound.arm.name}: fitting {classifier.kind} to {len(split.train):,} items "
                    f"needs {cost.memory / 1e9:,.1f} GB, and a worker has "
                    f"{worker_memory / 1e9:,.1f} GB. {cost.advice} Fewer --workers get more each."
                )
    if (needed := driver_memory(fits, with_model=with_model)) > (memory := resources.memory()):
        items = sum(len(listing.items) for listing in {bound.listing for bound in fits})
        raise InputError(
            f"Keeping track of {items:,} items in {sum(map(len, fits.values())):,} fits needs "
            f"{needed / 1e9:,.1f} GB, and this process has {memory / 1e9:,.1f} GB. Give it more "
            "memory, or use fewer dataset.splits, or fewer items with dataset.classes."
        )
