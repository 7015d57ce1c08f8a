"""The explain stage: pictures of mistakes, doubted labels and typical words, and heat maps."""

from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from softbow.core.arrays import Array, BoolArray, FloatArray, IntArray
from softbow.core.atomic import atomic_write
from softbow.core.items import DescriptorSet, Item, at_most_rgb
from softbow.core.truth import dense
from softbow.datasets.readers.reader import Reader
from softbow.model.heat import heat_map
from softbow.model.pipeline import FittedPipeline, original_size
from softbow.report.folder import safe_name
from softbow.report.outcome import ArmOutcome, Evidence, Mistake, TypicalWord
from softbow.report.pictures import data_uri, overlaid, shrunk
from softbow.report.sheets import SHOWN
from softbow.runtime.tasks import Task
from softbow.stages.classify import StoredPipeline
from softbow.stages.encode import Encoding
from softbow.stages.extracted import DescriptorRows
from softbow.stages.learn import StoredVocabulary
from softbow.stages.predict import Encoded
from softbow.stages.reading import read_again
from softbow.stages.samples import Pick, Sample, picked
from softbow.storage.store import Entry, Store

MISTAKES, THUMBNAIL_SIDE = 24, 160
CLASSES, ITEMS_PER_CLASS, DESCRIPTORS_PER_ITEM = 20, 10, 250
WORDS_PER_CLASS, PATCHES, PATCH_SIDE = 3, 6, 48
MOST_VOTES = 3
"""How often one item counts toward a word, so that no word stands for a single picture."""
HEAT_MAPS, HEAT_SIDE = 3, 320
MOST_BYTES = 3 * (
    2 * MISTAKES * THUMBNAIL_SIDE**2
    + HEAT_MAPS * HEAT_SIDE**2
    + CLASSES * WORDS_PER_CLASS * PATCHES * PATCH_SIDE**2
)
"""The most that one dataset's pictures take."""

Verdict = tuple[int, str, float]
"""The index of an item, the class that it was given, and a score."""


class Pictures(NamedTuple):
    """The tasks that draw an arm's pictures, with the items that they are of."""

    mistakes: list[list[Verdict]]
    """Split by split."""
    doubts: list[Verdict]
    thumbnails: list[Task]
    """Of each split's mistakes, and then of the doubts."""
    heats: list[Task]
    words: list[Task]

    @property
    def tasks(self) -> list[Task]:
        return [*self.heats, *self.words, *self.thumbnails]

    def evidence(self, arm: ArmOutcome) -> Evidence:
        """Read the pictures once they are stored."""
        *by_split, doubts = (
            [Mistake(*one, p) for one, p in zip(some, task.entry.arrays()["pictures"], strict=True)]
            for some, task in zip([*self.mistakes, self.doubts], self.thumbnails, strict=True)
        )
        mistakes = [*chain(*by_split)]
        heats = (picture for task in self.heats for picture in task.entry.arrays().values())
        for mistake, heat in zip(mistakes, heats, strict=False):
            mistake.heat = heat
        words = [
            TypicalWord(arm.dataset.classes[label], word, patches[first:stop])
            for task in self.words
            for patches in task.entry.arrays().values()
            for label, word, first, stop in task.entry.attrs()["words"]
        ]
        return Evidence(arm.name, mistakes, words, doubts)


def plan_explain(
    store: Store,
    arm: ArmOutcome,
    encodings: list[Encoding],
    pipeline_of: Callable[[int], StoredPipeline | None],
    seed: int,
) -> Pictures:
    """Plan the pictures of an arm.

    `encodings` are those of its first split, and `pipeline_of` gives a split's stored pipeline.
    """
    encoding = encodings[0]
    descriptors, listing = encoding.descriptors, encoding.descriptors.plan.listing
    mistakes, doubts, thumbnails, heats = worst_mistakes(arm), doubted_labels(arm), [], []
    about = listing.about("pictures")
    for some in *mistakes, doubts:
        items = [(listing.items[index], descriptors.digests[index]) for index, _, _ in some]
        digests = [digest for _, digest in items]
        entry = store.entry("explain", listing.reader.for_keys(), digests, THUMBNAIL_SIDE)
        thumbnails.append(Task.writing(entry, draw_thumbnails, listing.reader, items, about))
    room, on_gpu = HEAT_MAPS, any(e.descriptors.plan.reads_on_gpu for e in encodings)
    for split, some in enumerate(mistakes):
        shown = [(listing.items[i], descriptors.digests[i]) for i, _, _ in some[:room]]
        if not shown:
            continue
        if not ((pipeline := pipeline_of(split)) and pipeline.result):
            break
        room -= len(shown)
        entry = store.entry(
            "explain", "heat", pipeline.result.key, [d for _, d in shown], HEAT_SIDE
        )
        rows = [
            [e.descriptors.row_of(index) for e in encodings] for index, *_ in some[: len(shown)]
        ]
        heats.append(Task.writing(entry, draw_heats, pipeline, shown, rows, about, on_gpu=on_gpu))
    train = arm.dataset.splits[0].train
    has_words = encoding.vocabulary.words and not arm.is_one_class
    words = [_plan_words(store, encoding, train, seed)] if has_words else []
    return Pictures(mistakes, doubts, thumbnails, heats, words)


def doubted_labels(arm: ArmOutcome) -> list[Verdict]:
    """List the likeliest wrong labels over all splits, each with the probability of another."""
    if (review := arm.review) is None:
        return []
    rows = (order := review.worst_first())[review.doubtful[order]][:MISTAKES]
    labels = [arm.dataset.classes[label] for label in review.labels[rows]]
    return [
        *zip(review.items[rows].tolist(), labels, review.probabilities[rows].tolist(), strict=True)
    ]


def worst_mistakes(arm: ArmOutcome) -> list[list[Verdict]]:
    """List item, label and score where a wrong class is furthest ahead, split by split.

    Later splits fill what room the first leaves, unless they test some of the same items.
    """
    dataset, by_split = arm.dataset, list[list[Verdict]]()
    seen = np.zeros(len(dataset.items), bool)
    for _, test, predictions in arm.predicted():
        if seen[test].any() or not (room := MISTAKES - sum(map(len, by_split))):
            break
        seen[test], leads = True, predictions.leads
        worst = [row for row in np.argsort(-leads, kind="stable")[:room] if leads[row] > 0]
        labels = (dataset.classes[column] for column in predictions.labels[worst])
        scores = predictions.scores[worst].tolist()
        by_split.append([*zip(test[worst].tolist(), labels, scores, strict=True)])
    return by_split


def _plan_words(store: Store, encoding: Encoding, train: IntArray, seed: int) -> Task:
    descriptors, listing = encoding.descriptors, encoding.descriptors.plan.listing
    train = train[listing.ranking(train, seed, "explain")]
    train = train[descriptors.nonflat_counts[train] > 0]
    shown = np.unique(np.linspace(0, len(listing.classes) - 1, CLASSES).round().astype(int))
    rows, classes = listing.truth[train].nonzero()
    members = [train[rows[classes == label][:ITEMS_PER_CLASS]] for label in shown]
    sample = Sample.capped(descriptors, np.unique(np.concatenate(members)), DESCRIPTORS_PER_ITEM)
    truth = dense(listing.truth[sample.indices]) & np.isin(np.arange(len(listing.classes)), shown)
    entry = store.entry("explain", sample.key(), encoding.vocabulary.key_parts, truth, seed)
    items = [(listing.items[i], descriptors.digests[i]) for i in sample.indices.tolist()]
    source = sample.picks(), seed, listing.reader, items, truth, listing.about("pictures")
    on_gpu = descriptors.plan.reads_on_gpu
    return Task.writing(entry, draw_words, encoding.vocabulary, *source, on_gpu=on_gpu)


def draw_thumbnails(
    entry: Entry, reader: Reader, items: list[tuple[Item, str | None]], about: str
) -> None:
    """Store a square from the middle of each image."""
    pictures = np.zeros((len(items), THUMBNAIL_SIDE, THUMBNAIL_SIDE, 3), np.uint8)
    for picture, image in zip(pictures, _images(reader, items), strict=True):
        picture[:] = middle_square(image)
    entry.write({"pictures": pictures}, about=about)


def middle_square(image: FloatArray) -> Array:
    """Cut the largest square from the middle of an image, as an RGB thumbnail."""
    height, width = image.shape[:2]
    return _square(at_most_rgb(image), (width / 2, height / 2, min(height, width)), THUMBNAIL_SIDE)


def draw_heats(
    entry: Entry,
    stored: StoredPipeline,
    items: list[tuple[Item, str | None]],
    rows: list[list[DescriptorRows]],
    about: str,
) -> None:
    """Store each image under the heat map of its class. `rows` are its descriptors, by channel."""
    fitted, pictures = stored.load(), {}
    for number, image in enumerate(_images(fitted.reader, items)):
        described = [
            descriptors for row in rows[number] for descriptors in row.read() if descriptors
        ]
        pictures[f"picture{number}"] = heat_picture(fitted, image, described)
    entry.write(pictures, about=about)


def heat_picture(
    fitted: FittedPipeline, image: FloatArray, described: list[DescriptorSet]
) -> Array:
    """Draw an image under the heat map of the class that a pipeline gives it."""
    signature = fitted.signature(described)
    label, picture = int(fitted.decisions(signature[None]).argmax()), shrunk(image, HEAT_SIDE)
    heat = heat_map(fitted, described, signature, label, (picture.shape[1], len(picture)))
    return overlaid(picture, heat)


def draw_words(
    entry: Entry,
    stored: StoredVocabulary,
    picks: list[Pick],
    seed: int,
    reader: Reader,
    items: list[tuple[Item, str | None]],
    truth: BoolArray,
    about: str,
) -> None:
    """Store the patches nearest to the words whose items are mostly of one class."""
    vocabulary = stored.load()
    votes = np.zeros((len(items), len(vocabulary.codebook)))
    nearest, frames = np.full(votes.shape, np.inf), np.zeros((*votes.shape, 3))
    for row, descriptors in enumerate(picked(picks, seed)):
        [query] = vocabulary.codebook.queries(vocabulary.transformed(descriptors))
        # A mixture's codings never call `nearest`, which is not worth compiling for a picture.
        if stored.is_mixture:
            to_words = query.distances()
            words, distances = to_words.argmin(axis=1), to_words.min(axis=1)
        else:
            words, distances = (column[:, 0] for column in query.nearest(1))
        votes[row] = np.bincount(words, minlength=votes.shape[1]).clip(0, MOST_VOTES)
        order = np.argsort(distances, kind="stable")
        used, firsts = np.unique(words[order].astype(int), return_index=True)
        assert descriptors.frames is not None
        nearest[row, used] = distances[order[firsts]]
        frames[row, used] = descriptors.frames[order[firsts]]
    shares = truth.T @ votes / (votes.sum(axis=0) + 2 * MOST_VOTES)
    listed = []
    patches: list[Array] = []
    for label in np.flatnonzero(truth.any(axis=0)).tolist():
        own = np.flatnonzero(truth[:, label]).tolist()
        images = dict(
            zip(own, map(at_most_rgb, _images(reader, [items[r] for r in own])), strict=True)
        )
        for word in np.argsort(-shares[label], kind="stable")[:WORDS_PER_CLASS].tolist():
            rows = np.flatnonzero(truth[:, label] & np.isfinite(nearest[:, word]))
            rows = rows[np.argsort(nearest[rows, word], kind="stable")][:PATCHES]
            listed.append((label, word, len(patches), len(patches) + len(rows)))
            patches += [
                _square(images[r], tuple(frames[r, word]), PATCH_SIDE) for r in rows.tolist()
            ]
    stacked = np.array(patches, np.uint8).reshape(-1, PATCH_SIDE, PATCH_SIDE, 3)
    entry.write({"patches": stacked}, about=about, words=listed)


def _images(reader: Reader, items: list[tuple[Item, str | None]]) -> Iterator[Any]:
    return read_again(reader, [item for item, _ in items], [digest for _, digest in items])


def _square(image: FloatArray, frame: tuple[float, ...], side: int) -> Array:
    """Cut out the patch with this x, y and size, as (side, side, 3) uint8."""
    import cv2

    x, y, size = frame
    half = max(size, 8) / 2
    left = int(np.clip(x - half, 0, image.shape[1] - 1))
    top = int(np.clip(y - half, 0, image.shape[0] - 1))
    patch = image[top : round(y + half) + 1, left : round(x + half) + 1]
    method = cv2.INTER_AREA if size > side else cv2.INTER_CUBIC
    resized = cv2.resize(patch, (side, side), interpolation=method)
    pixels = (resized.clip(0, 1) * 255).astype(np.uint8)
    return pixels if pixels.ndim == 3 else np.dstack([pixels] * 3)


def heat_name(number: int, item: Item) -> str:
    return f"{number:04}-{safe_name(Path(item.name).stem)}.npy"


class Heat(NamedTuple):
    pictures: tuple[str, str] | None
    """The image, and the image under its map, if the page shows the item."""
    values: FloatArray | None
    """The map, unless it has been saved."""


def draw_heat(folder: Path | None, fitted: FittedPipeline, encoded: Encoded) -> Heat:
    """Make the heat map of an item's label, and save it if there is a folder."""
    number, item, content, described, signature = encoded
    label = int(fitted.decisions(signature[None]).argmax())
    heat, pictures = heat_map(fitted, described, signature, label, original_size(content)), None
    if folder:
        save_heat(folder / heat_name(number, item), heat)
    if number < SHOWN:
        picture = shrunk(np.full_like(heat, 0.5) if fitted.reader.arrays else content, HEAT_SIDE)
        plain = "" if fitted.reader.arrays else data_uri(picture)
        pictures = plain, data_uri(overlaid(picture, heat))
    return Heat(pictures, None if folder else heat)


def save_heat(path: Path, heat: FloatArray) -> None:
    with atomic_write(path) as unfinished, unfinished.open("wb") as file:
        np.save(file, heat)
