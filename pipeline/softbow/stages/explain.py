"""The explain stage: pictures of the best arm's worst mistakes and most telling words."""

from collections.abc import Mapping
from functools import cache

import numpy as np

from softbow.core.arrays import Array, BoolArray, FloatArray
from softbow.core.items import Item
from softbow.core.seeds import ranking
from softbow.datasets import Reader
from softbow.planning.jobs import Job
from softbow.report.outcome import ArmOutcome, Evidence, Mistake, Outcome, TypicalWord
from softbow.report.scores import rank
from softbow.runtime.session import Session
from softbow.stages.learn import Learned, load
from softbow.stages.samples import Pick, Sample, picked
from softbow.storage.store import Entry

MISTAKES, THUMBNAIL_SIDE = 24, 160
CLASSES, ITEMS_PER_CLASS, DESCRIPTORS_PER_ITEM = 20, 10, 250
WORDS_PER_CLASS, PATCHES, PATCH_SIDE = 3, 6, 48
MOST_VOTES = 3
"""How often one item counts toward a word, so that no word stands for a single picture."""


def explain(session: Session, outcome: Outcome, first_jobs: Mapping[str, Job]) -> list[Evidence]:
    """`first_jobs` has each arm's job on its first split."""
    plans = []
    for best in (arms.best for arms in rank(outcome)):
        if (
            best is not None
            and not (job := first_jobs[best.name]).study.corpus.listing.reader.arrays
        ):
            plans.append((best, *_plan_mistakes(session, job, best), _plan_words(session, job)))
    session.compute()
    evidence = []
    for arm, mistakes, thumbnails, words in plans:
        if error := session.failures.get(thumbnails) or session.failures.get(words):
            session.note(f"The report has no pictures for {arm.name}: {error}")
            continue
        pictures, patches = thumbnails.arrays()["pictures"], words.arrays()["patches"]
        found = [
            Mistake(*mistake, picture) for mistake, picture in zip(mistakes, pictures, strict=True)
        ]
        telling = [
            TypicalWord(arm.dataset.classes[label], word, patches[first:stop])
            for label, word, first, stop in words.attrs()["words"]
        ]
        evidence.append(Evidence(arm.name, found, telling))
    return evidence


def _plan_mistakes(
    session: Session, job: Job, arm: ArmOutcome
) -> tuple[list[tuple[int, str, float]], Entry]:
    """The worst are those whose wrong class is furthest ahead of their true one."""
    listing, test, read = job.study.corpus.listing, job.split.test, arm.splits[0].decisions
    assert read is not None
    truth, decisions = listing.truth[test], read()
    best_true = np.where(truth, decisions, -np.inf).max(axis=1)
    leads = decisions.max(axis=1) - np.where(truth.any(axis=1), best_true, 0)
    worst = [row for row in np.argsort(-leads, kind="stable")[:MISTAKES] if leads[row] > 0]
    mistakes = [
        (int(test[row]), listing.classes[decisions[row].argmax()], float(decisions[row].max()))
        for row in worst
    ]
    digests = [job.study.extractions[0].digests[index] for index, _, _ in mistakes]
    entry = session.store.entry("explain", listing.reader, digests, THUMBNAIL_SIDE)
    if entry not in session.failures:
        items = [listing.items[index] for index, _, _ in mistakes]
        session.want(entry, draw_thumbnails, listing.reader, items)
    return mistakes, entry


def _plan_words(session: Session, job: Job) -> Entry:
    listing, signatures, seed = job.study.corpus.listing, job.signatures[0], job.study.arm.seed
    extraction, train = signatures.extraction, job.split.train
    train = train[ranking((extraction.corpus.names[i] for i in train.tolist()), seed, "explain")]
    train = train[extraction.nonflat_counts[train] > 0]
    shown = np.unique(np.linspace(0, len(listing.classes) - 1, CLASSES).round().astype(int))
    members = [train[listing.truth[train, label]][:ITEMS_PER_CLASS] for label in shown]
    indices = np.unique(np.concatenate(members))
    sample = Sample(
        extraction, indices, extraction.nonflat_counts[indices].clip(0, DESCRIPTORS_PER_ITEM)
    )
    truth = listing.truth[indices] & np.isin(np.arange(len(listing.classes)), shown)
    entry = session.store.entry("explain", sample.key(), signatures.learned[1:], truth, seed)
    if entry not in session.failures:
        items = [listing.items[index] for index in indices.tolist()]
        source = (sample.picks(), seed, listing.reader, items, truth)
        session.want(entry, draw_words, signatures.learned, *source)
    return entry


def draw_thumbnails(entry: Entry, reader: Reader, items: list[Item]) -> None:
    pictures = np.zeros((len(items), THUMBNAIL_SIDE, THUMBNAIL_SIDE, 3), np.uint8)
    for picture, item in zip(pictures, items, strict=True):
        image = np.asarray(reader.read(item)[0])
        height, width = image.shape[:2]
        picture[:] = _square(image, (width / 2, height / 2, min(height, width)), THUMBNAIL_SIDE)
    entry.write({"pictures": pictures}, about="mistakes")


def draw_words(
    entry: Entry,
    learned: Learned,
    picks: list[Pick],
    seed: int,
    reader: Reader,
    items: list[Item],
    truth: BoolArray,
) -> None:
    """A word tells of a class if most of the items that have it are of that class."""
    vocabulary = load(learned)
    votes = np.zeros((len(items), len(vocabulary.codebook)))
    nearest, frames = np.full(votes.shape, np.inf), np.zeros((*votes.shape, 3))
    for row, found in enumerate(picked(picks, seed)):
        [query] = vocabulary.codebook.queries(vocabulary.transformed(found))
        words, distances = (column[:, 0] for column in query.nearest(1))
        votes[row] = np.bincount(words, minlength=votes.shape[1]).clip(0, MOST_VOTES)
        order = np.argsort(distances, kind="stable")
        used, firsts = np.unique(words[order].astype(int), return_index=True)
        assert found.frames is not None
        nearest[row, used], frames[row, used] = (
            distances[order[firsts]],
            found.frames[order[firsts]],
        )
    shares = truth.T @ votes / (votes.sum(axis=0) + 2 * MOST_VOTES)
    image = cache(lambda row: np.asarray(reader.read(items[row])[0]))
    listed = []
    patches: list[Array] = []
    for label in np.flatnonzero(truth.any(axis=0)).tolist():
        image.cache_clear()
        for word in np.argsort(-shares[label], kind="stable")[:WORDS_PER_CLASS].tolist():
            rows = np.flatnonzero(truth[:, label] & np.isfinite(nearest[:, word]))
            rows = rows[np.argsort(nearest[rows, word], kind="stable")][:PATCHES]
            listed.append((label, word, len(patches), len(patches) + len(rows)))
            patches += [_square(image(row), tuple(frames[row, word]), PATCH_SIDE) for row in rows]
    stacked = np.array(patches, np.uint8).reshape(-1, PATCH_SIDE, PATCH_SIDE, 3)
    entry.write({"patches": stacked}, about="telling words", words=listed)


def _square(image: FloatArray, frame: tuple[float, ...], side: int) -> Array:
    """The patch with this center and size, as uint8 RGB."""
    import cv2

    x, y, size = frame
    half = max(size, 8) / 2
    left, top = (
        int(np.clip(at - half, 0, end - 1))
        for at, end in zip((x, y), image.shape[1::-1], strict=True)
    )
    patch = image[top : round(y + half) + 1, left : round(x + half) + 1]
    method = cv2.INTER_AREA if size > side else cv2.INTER_CUBIC
    pixels = (cv2.resize(patch, (side, side), interpolation=method).clip(0, 1) * 255).astype(
        np.uint8
    )
    return pixels if pixels.ndim == 3 else np.dstack([pixels] * 3)
