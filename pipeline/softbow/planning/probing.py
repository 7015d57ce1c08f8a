"""Reading a few of a dataset's items, to size the work and to suit each channel to the data."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from statistics import mean
from typing import Any, NamedTuple

import numpy as np

from softbow.codebooks.shipped import ShippedWords, shipped_vocabularies
from softbow.config.arm import Channel
from softbow.core import sizes
from softbow.core.arrays import FloatArray
from softbow.core.errors import InputError, RunError, is_items_fault, reason
from softbow.core.items import Item, Pixels
from softbow.core.seeds import ranking
from softbow.datasets.listing import Listing
from softbow.datasets.readers.reader import Reader
from softbow.descriptors.base import Descriptor
from softbow.model.files import read_vocabulary
from softbow.model.pipeline import Extractor
from softbow.runtime.isolation import map_isolated
from softbow.stages.extract import descriptor_bytes
from softbow.storage.keys import digest

PROBES = 12
BLOCK_BYTES = 32 * 2**20
LEAST_PER_BLOCK = 8
LEAST_BLOCKS = 16
"""Small datasets get small blocks, so that several workers have something to do."""


class Measures(NamedTuple):
    """A descriptor's extractor on a dataset, and how many descriptors an average item gives."""

    extractor: Extractor
    mean_count: float


class Probe(NamedTuple):
    """The size of one item as it is read. Its descriptors are counted once it is described."""

    width: int
    height: int
    bands: int
    descriptors: int = 0
    dimensions: int = 0
    positioned: bool = True
    original_side: int = 0
    """The longer side of an image before it was resized."""
    file_bands: int = 0
    pixel_sizes: tuple[float, float] | None = None


@dataclass(frozen=True, eq=False)
class ProbedDataset:
    """A listing, with the probes of some of its items by their indices."""

    listing: Listing
    probes: dict[int, Probe]
    isolated: bool
    """Whether items are read in a child process, which keeps a crash out of this one."""

    def measure(self, descriptor: Descriptor) -> Measures:
        """Find out what a descriptor gives on the probed items."""
        probes = list(self.probes.values())
        if not self.listing.reader.arrays:
            counts = [descriptor.expected_count(probe.width, probe.height) for probe in probes]
            usual = self.bands() in (1, 3) or not descriptor.any_bands
            if usual and (dimensions := descriptor.expected_dimensions()) and None not in counts:
                average = mean(count or 0 for count in counts)
                return Measures(Extractor(descriptor, dimensions, positioned=True), average)
            results = _probe_all(self.listing, list(self.probes), self.isolated, descriptor)
            # If a plug-in fails here, it fails again in the extract stage, and only for its arms.
            probes = [probe for probe in results if isinstance(probe, Probe) and probe.descriptors]
            probes = probes or [Probe(0, 0, 0, descriptors=1000, dimensions=128)]  # Like SIFT.
        [(dimensions, _)] = Counter(probe.dimensions for probe in probes).most_common(1)
        positioned = 2 * sum(probe.positioned for probe in probes) > len(probes)
        average = mean(probe.descriptors for probe in probes)
        return Measures(Extractor(descriptor, dimensions, positioned), average)

    def bands(self) -> int:
        """Return the most bands that a probed image has."""
        return max(probe.bands for probe in self.probes.values())

    def pixels(self) -> float:
        """Estimate how many pixels an image has in its file, or once it is enlarged."""
        sizes = ((p.width * p.height, max(p.width, p.height, 1), p) for p in self.probes.values())
        return mean(area * max(p.original_side / side, 1) ** 2 for area, side, p in sizes)

    def block_shares(self, descriptor: Descriptor) -> FloatArray:
        """Return (items,) weights that add up to 1 in each block.

        They are powers of two, so that new files rarely move the blocks' boundaries.
        """
        reader, file_sizes = self.listing.reader, self.listing.sizes
        fewest, most = LEAST_PER_BLOCK, descriptor.most_per_block
        extractor, count = self.measure(descriptor.shared_pass())
        share = max(max(count, 1) * descriptor_bytes(reader, extractor) / BLOCK_BYTES, 1 / most)
        share = max(share, min(LEAST_BLOCKS / len(file_sizes), 1 / fewest))
        share = 2.0 ** round(np.log2(share))
        if reader.max_side and not reader.arrays:
            return np.full(len(file_sizes), share)
        # With no limit on their size, files many times the usual size give that many more bytes.
        usual = max(float(np.mean(file_sizes[list(self.probes)])), 1)
        return share * 4 ** np.floor(np.log2(np.maximum(file_sizes / usual, 1)) / 2)

    def adapted(
        self, channels: tuple[Channel, ...], notes: list[str], *, shares_words: bool
    ) -> list[Channel]:
        """Drop or adjust the settings that this data cannot support, and add a note for each.

        With `shares_words`, `fit_on: auto` learns from all items however few, unless for residuals.
        """
        reader = self.listing.reader  # With a given range, grey images differ in brightness.
        ranged = reader.range != "auto" and not reader.arrays
        supported = {
            None: True,
            "learned": True,  # Settled below, once it is known whether words are shipped.
            "color": ranged or self.bands() > 1,
            "measurements": ranged or self.bands() not in (0, 1, 3),
        }
        if not (wanted := [channel for channel in channels if supported[channel.only]]):
            only = channels[0].only
            raise InputError(f"Every channel has only: {only}, but {self.listing.name} has none.")
        for name in (c.name for c in channels if c not in wanted and c.only == "color"):
            notes.append(f'Channel "{name}" is left out: the images are grey.')
        if not self.listing.reader.arrays:
            wanted = [replace(c, descriptor=c.descriptor.pinned(notes)) for c in wanted]
        usable = [c for c in wanted if self.measure(c.descriptor).mean_count] or wanted
        for name in (channel.name for channel in wanted if channel not in usable):
            notes.append(f'Channel "{name}" is left out: its patches outgrow the images.')
        adapted = [self._adapted(channel, notes, shares_words) for channel in usable]
        if adapted[0].codebook.fit_on == "shipped":
            adapted = [channel for channel in adapted if channel.only != "learned"] or adapted
        if any(channel.codebook.fit_on == "auto" for channel in usable):
            notes += _origin_of_words(adapted)
        return adapted

    def _adapted(self, channel: Channel, notes: list[str], shares_words: bool) -> Channel:
        extractor, name = self.measure(channel.descriptor).extractor, self.listing.name
        transform, pooling = channel.transform, channel.pooling
        if self.listing.reader.arrays and (brief := channel.descriptor.brief()) != "dense_sift":
            notes.append(f'{name} holds descriptors, so descriptor "{brief}" is not used.')
        if self.bands() > 3 and not channel.descriptor.any_bands:
            notes.append(f"{channel.descriptor.kind} sees only the first three of the bands.")
        if origin := channel.codebook.source_model():
            learned_under = read_vocabulary(*origin).transform
            if learned_under != transform:
                notes.append(
                    f"The words of {origin[0]} were learned under the transform "
                    f'"{learned_under.brief() or "none"}", '
                    f'so that replaces "{transform.brief() or "none"}".'
                )
            transform = learned_under
        if (transform.pca or 0) > extractor.dimensions:
            notes.append(
                f"transform.pca is {transform.pca}, but the descriptors of {name} have "
                f"{extractor.dimensions} values, so all components are kept."
            )
            transform = transform.model_copy(update={"pca": extractor.dimensions})
        if not extractor.positioned and (transform.xy or pooling.pyramid != (1,)):
            notes.append(f"The descriptors of {name} have no positions: no pyramid or xy is used.")
            transform = transform.model_copy(update={"xy": 0.0})
            pooling = pooling.model_copy(update={"pyramid": (1,)})
        codebook, few = channel.codebook, len(self.listing.items) < sizes.FOR_SHARED_WORDS
        if codebook.fit_on == "auto" and few and self._suits_shipped_words(channel):
            codebook = ShippedWords(key=channel.vocabulary_key)
        elif codebook.fit_on == "auto":
            is_shared = not few or (shares_words and not channel.coding.aggregates)
            codebook = codebook.model_copy(update={"fit_on": "all" if is_shared else "train"})
        elif few and codebook.fit_on == "all" and codebook.has_words and channel.coding.aggregates:
            notes.append(
                f"With as few items as {name} has, codebook.fit_on=all can make "
                f"{channel.coding.kind} score far too low. Use train."
            )
        return replace(channel, transform=transform, codebook=codebook, pooling=pooling)

    def _suits_shipped_words(self, channel: Channel) -> bool:
        return (
            not self.listing.reader.arrays
            and channel.vocabulary_key in shipped_vocabularies()
            and channel.coding.sigma_neighbors() is None
            and self.measure(channel.descriptor).extractor.dimensions
            == channel.descriptor.dimensions
        )


def _origin_of_words(channels: list[Channel]) -> list[str]:
    learned = [f'"{channel.name}"' for channel in channels if channel.codebook.learner()]
    if all(channel.codebook.fit_on != "shipped" for channel in channels):
        return ["The visual words are learned from this data."] if learned else []
    others = f" Those of {', '.join(learned)} are learned from this data." if learned else ""
    return [f"The visual words are those that ship with softbow, from general photos.{others}"]


def probe_dataset(listing: Listing, *, isolated: bool) -> ProbedDataset:
    """Read items, in an order that their names decide, until enough have been readable."""
    waiting = ranking(listing.loose_names, "probe")[: 20 * PROBES].tolist()
    results: dict[int, object] = {}
    probes: dict[int, Probe] = {}
    while waiting and (count := PROBES - len(probes)):
        indices, waiting = waiting[:count], waiting[count:]
        results |= dict(zip(indices, _probe_all(listing, indices, isolated), strict=True))
        probes = {index: probe for index, probe in results.items() if isinstance(probe, Probe)}
    if not probes:
        first = "".join(f", such as {listing.names[i]}: {results[i]}" for i in list(results)[:1])
        raise InputError(f"{listing.name}: its items cannot be read{first}.")
    return ProbedDataset(listing, probes, isolated)


def _probe_all(
    listing: Listing, indices: list[int], isolated: bool, descriptor: Descriptor | None = None
) -> list[object]:
    items = tuple(listing.items[index] for index in indices)
    state = digest([listing.stamps[i] for i in indices], descriptor)
    return _cached_probes(listing.reader, descriptor, items, isolated, state)


@lru_cache(maxsize=256)
def _cached_probes(
    reader: Reader,
    descriptor: Descriptor | None,
    items: tuple[Item, ...],
    isolated: bool,
    state: str,
) -> list[object]:
    """Probe items. `state` hashes their stamps and the descriptor, so a change ends the caching."""
    probe = partial(_probe, reader, descriptor)
    results: list[object] = map_isolated(probe, items) if isolated else list(map(probe, items))
    if errors := [result for result in results if isinstance(result, RunError)]:
        raise errors[0]
    return results


def _probe(reader: Reader, descriptor: Descriptor | None, item: Item) -> Probe | str | RunError:
    try:
        content: Any = reader.read(item)[0]
        if isinstance(content, Pixels) and descriptor is None:
            height, width, bands = np.atleast_3d(content).shape
            probe = Probe(width, height, bands, original_side=max(content.original))
            return probe._replace(file_bands=content.file_bands, pixel_sizes=content.pixel_sizes())
        if isinstance(content, Pixels) and descriptor:
            [[content]] = descriptor.shared_pass().describe_batch([content], [descriptor])
        count, dimensions = content.values.shape
        return Probe(0, 0, 0, count, dimensions, content.frames is not None)
    except Exception as error:
        if descriptor or is_items_fault(error):
            return reason(error)
        return RunError(f"{item.location}: {reason(error)}")
