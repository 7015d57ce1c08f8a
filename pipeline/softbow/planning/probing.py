"""A dataset's items, and what a look at a few of them says about the rest."""

from collections import Counter
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from statistics import mean

import numpy as np

from softbow.coding.base import Aggregating
from softbow.config.arm import Arm, Channel
from softbow.core.arrays import FloatArray
from softbow.core.errors import InputError
from softbow.core.items import Item
from softbow.core.seeds import ranking
from softbow.datasets import Listing, Probe, Reader
from softbow.descriptors.base import Descriptor
from softbow.model.pipeline import Extractor
from softbow.runtime.isolation import answers_apart
from softbow.runtime.session import Session

PROBES = 12
FEW_ITEMS = 1000
"""Residuals sum to zero over the items that a codebook was fitted to. Among few items, that sets
each against the others of its class, and a test item among them scores far too low."""
BLOCK_BYTES = 32 * 2**20
BLOCK_ITEMS = (8, 256)
LEAST_BLOCKS = 16
"""Small datasets get small blocks, so that several workers have something to do."""


@dataclass(eq=False)
class ProbedDataset:
    listing: Listing
    probes: dict[int, Probe]

    @cached_property
    def names(self) -> list[str]:
        return [item.name for item in self.listing.items]

    def extractor(self, descriptor: Descriptor) -> Extractor:
        if not self.listing.reader.arrays:
            return Extractor(descriptor, descriptor.dimensions, positioned=True)
        probes = self.probes.values()
        [(dimensions, _)] = Counter(probe.dimensions for probe in probes).most_common(1)
        positioned = 2 * sum(probe.positioned for probe in probes) > len(probes)
        return Extractor(descriptor, dimensions or 0, positioned)

    def descriptor_count(self, extractor: Extractor) -> float:
        """Of an average item."""
        return mean(
            extractor.descriptor.count(probe.width, probe.height)
            if probe.count is None
            else probe.count
            for probe in self.probes.values()
        )

    def item_bytes(self, extractor: Extractor) -> float:
        row = extractor.dimensions * (4 if self.listing.reader.arrays else 1) + 12
        return max(self.descriptor_count(extractor), 1) * row

    def weights(self, extractor: Extractor) -> FloatArray:
        """Each item's share of a block. They are rounded hard, so that edits seldom move a cut."""
        count, sizes = len(self.names), self.listing.sizes
        fewest, most = BLOCK_ITEMS
        share = max(self.item_bytes(extractor) / BLOCK_BYTES, 1 / most)
        share = 2.0 ** round(np.log2(max(share, min(LEAST_BLOCKS / count, 1 / fewest))))
        if self.listing.reader.max_side and not self.listing.reader.arrays:
            return np.full(count, share)
        # With no limit on their size, files many times the usual size give that many more bytes.
        usual = max(float(np.mean(sizes[list(self.probes)])), 1)
        return share * 4 ** np.floor(np.log2(np.maximum(sizes / usual, 1)) / 2)

    def suited(self, arm: Arm, session: Session) -> list[Channel]:
        """The arm's channels, without whatever these items cannot give."""
        color = any(probe.color for probe in self.probes.values())
        channels = [channel for channel in arm.channels if color or channel.only != "color"]
        if not channels:
            raise InputError(f"Every channel has only: color, but {self.listing.name} has none.")
        fitting = [c for c in channels if self.descriptor_count(self.extractor(c.descriptor))]
        for channel in (c for c in channels if fitting and c not in fitting):
            session.note(f'Channel "{channel.name}" is left out: its patches outgrow the images.')
        return [self._suited(channel, session) for channel in fitting or channels]

    def _suited(self, channel: Channel, session: Session) -> Channel:
        extractor, name = self.extractor(channel.descriptor), self.listing.name
        transform, pooling = channel.transform, channel.pooling
        if (transform.pca or 0) > extractor.dimensions:
            session.note(
                f"transform.pca is {transform.pca}, but the descriptors of {name} have "
                f"{extractor.dimensions} values, so all components are kept."
            )
            transform = transform.model_copy(update={"pca": extractor.dimensions})
        if not extractor.positioned and (transform.xy or pooling.pyramid != (1,)):
            session.note(f"The descriptors of {name} have no positions: no pyramid or xy is used.")
            transform = transform.model_copy(update={"xy": 0.0})
            pooling = pooling.model_copy(update={"pyramid": (1,)})
        codebook, few = channel.codebook, len(self.names) < FEW_ITEMS
        if codebook.fit_on == "auto":
            codebook = codebook.model_copy(update={"fit_on": "train" if few else "all"})
        elif few and codebook.fit_on == "all" and isinstance(channel.coding, Aggregating):
            session.note(
                f"With as few items as {name} has, codebook.fit_on=all can make "
                f"{channel.coding.kind} score far too low. Use train."
            )
        return replace(channel, transform=transform, codebook=codebook, pooling=pooling)


def survey(listing: Listing, *, apart: bool) -> ProbedDataset:
    """Read a few items, drawn by their names. `apart` keeps a crash out of this process."""
    corpus = ProbedDataset(listing, {})
    drawn = ranking(corpus.names, "probe")[: 20 * PROBES].tolist()
    items, stamps = (tuple(column[i] for i in drawn) for column in (listing.items, listing.stamps))
    probes = _probes(listing.name, listing.reader, items, stamps, apart)
    corpus.probes = {drawn[place]: probe for place, probe in probes.items()}
    return corpus


@lru_cache(maxsize=8)
def _probes(
    name: str, reader: Reader, items: tuple[Item, ...], stamps: object, apart: bool
) -> dict[int, Probe]:
    """`stamps` is for the cache, which spares a fit the reading that its scoring has just done."""
    probe, probes, reasons = partial(_probe, reader), {}, []
    with closing(answers_apart(probe, items) if apart else (probe(i) for i in items)) as answers:
        for place, answer in enumerate(answers):
            if not isinstance(answer, Probe):
                reasons.append(f"{items[place].name}: {answer}")
                continue
            probes[place] = answer
            if len(probes) == PROBES:
                break
    if not probes:
        first = f", such as {reasons[0]}" if reasons else ""
        raise InputError(f"{name}: its items cannot be read{first}.")
    return probes


def _probe(reader: Reader, item: Item) -> Probe | str:
    try:
        return reader.probe(item)
    except Exception as error:
        return getattr(error, "strerror", None) or str(error) or type(error).__name__
