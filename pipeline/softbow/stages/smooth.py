"""The smooth stage: sigma curves and reconstruction errors, from several draws of ten items."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from softbow.coding.base import Coding, Neighbors
from softbow.coding.sigma import reconstruction_error, sigma_curve
from softbow.core.arrays import FloatArray, IntArray
from softbow.core.errors import InputError
from softbow.core.items import DescriptorSet
from softbow.core.seeds import ranking
from softbow.report.outcome import SigmaCurve
from softbow.runtime.session import Session
from softbow.stages.extract import Extraction
from softbow.stages.learn import CodebookFit, Learned, load
from softbow.stages.samples import Pick, Sample, gather
from softbow.storage.about import brief
from softbow.storage.descriptor_blocks import read_block, write_block
from softbow.storage.store import Entry

DRAWS = 5
ITEMS_PER_DRAW = 10
DESCRIPTORS_PER_ITEM = 800
VERSION = 2


def plan_draws(
    session: Session, extraction: Extraction, indices: IntArray, seed: int
) -> list[Entry]:
    """Draws are stored, since every codebook and coding is measured on the same ones."""
    indices = indices[extraction.nonflat_counts[indices] > 0]
    order = indices[ranking((extraction.corpus.names[i] for i in indices.tolist()), seed, "draw")]
    entries = []
    for draw in np.resize(order, (DRAWS, ITEMS_PER_DRAW)) if len(order) else ():
        chosen = np.unique(draw)
        sample = Sample(
            extraction, chosen, extraction.nonflat_counts[chosen].clip(0, DESCRIPTORS_PER_ITEM)
        )
        entries.append(session.store.entry("smooth", sample.key(), seed))
        session.want(entries[-1], store_draw, sample.picks(), seed, f"{extraction.about}, a draw")
    return entries


@dataclass(eq=False)
class Smoothing:
    """What one coding takes from the draws, and how well it then reconstructs them."""

    lesson: CodebookFit
    draws: list[Entry]
    unresolved: Coding

    @cached_property
    def curves(self) -> list[Entry]:
        """Ask once the vocabulary is stored."""
        session, learned = self.lesson.session, self.lesson.learned
        session.check(*self.draws)
        if not self.draws:
            raise InputError("The items to learn from are flat, or smaller than a patch.")
        if (neighbors := self.unresolved.smoothing()) is None:
            return []
        entries = []
        for draw in self.draws:
            entries.append(
                session.store.entry("smooth", VERSION, *learned[1:], draw.key, neighbors)
            )
            session.want(entries[-1], trace_curve, learned, draw, neighbors, reads=[draw])
        return entries

    @cached_property
    def curve(self) -> SigmaCurve | None:
        """Ask once the curves are stored."""
        if not self.curves:
            return None
        self.lesson.session.check(*self.curves)
        traces = [entry.attrs() for entry in self.curves]
        optima = np.array([trace["best"] for trace in traces])
        lesson = self.lesson
        label = [
            lesson.extraction.about,
            brief(lesson.transform),
            brief(lesson.source, "size", "fit_on", "shrink"),
            f"{self.words} words, {self.unresolved.smoothing()} neighbors",
            f"seed {lesson.seed}" if lesson.seed else "",
        ]
        return SigmaCurve(
            label=", ".join(filter(None, label)),
            sigmas=np.array(traces[0]["sigmas"]),
            errors=np.array([trace["errors"] for trace in traces]),
            optima=optima,
            least=np.array([trace["least"] for trace in traces]),
            best=float(np.exp(np.log(optima).mean())),
        )

    @cached_property
    def words(self) -> int:
        return int(self.lesson.codebook.attrs()["words"])

    @cached_property
    def coding(self) -> Coding:
        """With numbers in place of whatever is taken from the data."""
        codebook, forms = self.lesson.learned.entry.attrs(), self.unresolved.covariances()
        if forms and not (codebook["sigma"] if forms == ("shared",) else codebook["mixture"]):
            raise InputError(
                f"coding.kind is {self.unresolved.kind}, which needs the variances of a "
                f"{' or '.join(forms)} mixture, but codebook.path has none. Use codebook.kind=gmm."
            )
        best = self.curve.best if self.curve else None
        return self.unresolved.resolved(best_sigma=best, codebook_sigma=codebook["sigma"])

    @cached_property
    def error(self) -> Entry:
        session, learned = self.lesson.session, self.lesson.learned
        session.check(*self.draws)
        keys = [draw.key for draw in self.draws]
        entry = session.store.entry("smooth", VERSION, *learned[1:], keys, self.coding)
        session.want(entry, measure_error, learned, self.draws, self.coding)
        return entry


def store_draw(entry: Entry, picks: list[Pick], seed: int, about: str) -> None:
    found = gather(picks, seed)
    positioned = found.frames is not None
    write_block(entry, [found], positioned=positioned, digests=[], skipped={}, about=about)


def trace_curve(entry: Entry, learned: Learned, draw: Entry, neighbors: Neighbors) -> None:
    curve = sigma_curve(_values(learned, draw), load(learned).codebook, neighbors)
    about = f"sigma curve, {neighbors} neighbors"
    sigmas, errors = curve.sigmas.tolist(), curve.errors.tolist()
    entry.write({}, about=about, sigmas=sigmas, errors=errors, best=curve.best, least=curve.least)


def measure_error(entry: Entry, learned: Learned, draws: list[Entry], coding: Coding) -> None:
    book = load(learned).codebook
    errors = [
        reconstruction_error(list(book.queries(_values(learned, draw))), coding.encode)
        for draw in draws
    ]
    entry.write({}, about=f"reconstruction error, {coding.kind}", error=np.mean(errors))


def _values(learned: Learned, draw: Entry) -> FloatArray:
    [found] = read_block(draw)
    assert isinstance(found, DescriptorSet)
    return load(learned).transformed(found)
