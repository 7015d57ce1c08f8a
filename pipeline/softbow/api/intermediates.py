"""What a run computed on the way from images to scores."""

import os
from dataclasses import replace
from functools import cached_property
from itertools import combinations_with_replacement
from pathlib import Path
from typing import Any

import numpy as np

from softbow.classifiers.kernels import KERNELS
from softbow.config.loading import load_config
from softbow.core.arrays import FloatArray
from softbow.core.errors import InputError
from softbow.core.items import DescriptorSet
from softbow.core.text import console, counted, suggestion
from softbow.planning.fitting import decisions_of, describe_datasets, extract_and_split
from softbow.planning.jobs import make_job
from softbow.planning.plan import Goal, make_plan, protocol_key
from softbow.planning.runner import learn_vocabularies, run_jobs
from softbow.planning.session import Session
from softbow.report.folder import read_record
from softbow.report.listings import truth
from softbow.report.tables import Tables
from softbow.runtime.cluster.target import Target
from softbow.runtime.executor import Executor
from softbow.runtime.lazy import lazy_rows
from softbow.stages.kernel import panels
from softbow.storage.store import open_store


class Intermediates:
    """The descriptors, words, codes, signatures and kernel of one arm, split and channel of a run.

    They are read from the run's store. Whatever it no longer has is computed again.

    Parameters
    ----------
    run
        What `softbow.run` returned, or the folder of a finished run.
    arm, channel : str, optional
        Their names, where there are several.
    split : int
        Its number, from 0.
    store : path, optional
        The store, if it has moved.

    Attributes
    ----------
    paths : list of str
        The readable items, in the order of the rows of `signatures` and `kernel`.
    train, val, test : int arrays
        The rows of the split's parts.
    words : float32 array of shape (words, d), or None
        They lie in the space of the transformed descriptors.
    sigma : float or None
    sigma_curve : tuple of arrays of shapes (sigmas,) and (draws, sigmas), or None
        The sigmas that were tried, and each draw's reconstruction error at them.
    signatures : Dask array of shape (items, dimensions)
    classes : list of str
    labels : array of shape (items,)
        Each item's class, several joined by ";", or "" if it has none.
    decisions : float32 array of shape (test items, classes), or None
        Those of the arm's classifier, which has all its channels, on the rows `test`.
    """

    __module__ = "softbow"

    def __init__(
        self,
        run: Tables | str | os.PathLike[str],
        arm: str | None = None,
        split: int = 0,
        channel: str | None = None,
        *,
        store: str | os.PathLike[str] | None = None,
    ) -> None:
        origin = run.origin if isinstance(run, Tables) else _origin(Path(run).expanduser())
        sweep = load_config(origin["config"])
        arms = {one.name: one for one in sweep.arms}
        chosen = arms[_choice("arm", arm, [*arms])]
        where = open_store(store or origin.get("store"))
        with Executor(where, Target(), console(stderr=True)) as executor:
            session = Session(executor, sweep.limits)
            # Of the arms that share splits, the first has found the copies that those follow.
            first = next(a for a in sweep.arms if protocol_key(a) == protocol_key(chosen))
            planned_arms = [chosen] if first.dataset == chosen.dataset else [first, chosen]
            plan = make_plan(session, replace(sweep, arms=planned_arms), Goal())
            bound = plan.arms[-1].bound
            names = [one.name for one in bound.channels]
            number = names.index(_choice("channel", channel, names))

            def encode() -> Any:
                extracted = extract_and_split(session, plan).arms
                read, dataset = extracted[-1].extracted_or_raise(), describe_datasets(extracted)[-1]
                if origin.get("data", {}).get(chosen.name, dataset.digest) != dataset.digest:
                    raise InputError(f"{chosen.dataset.path} has changed since the run. Run again.")
                if split not in range(len(dataset.splits)):
                    count = counted(len(dataset.splits), "split")
                    raise InputError(f"split is {split}, but the arm has {count}, from 0.")
                job = make_job(read, dataset.splits[split], dataset.splits)
                planned = learn_vocabularies(session, [job.channels[number]])[job.channels[number]]
                session.compute(planned.encoding.tasks)
                session.check(planned.encoding.tasks)
                return np.flatnonzero(read.readable), job, planned

            self._indices, self._job, (self._encoding, curve, _) = session.until_done(encode)
        self._store, parts = where, self._job.split
        self.classes = bound.listing.classes
        self.labels = np.array([truth(bound.listing.items[i]) for i in self._indices.tolist()])
        self._kernel = KERNELS[bound.channels[number].kernel]
        self._vocabulary, coding = self._encoding.vocabulary.load(), self._encoding.encoder.coding
        self.paths: list[str] = [bound.listing.names[i] for i in self._indices.tolist()]
        self.train, self.val, self.test = map(self._indices.searchsorted, vars(parts).values())
        self.words = self._vocabulary.state.get("words")
        self.sigma = coding.sigma_in_use() if coding else None
        self.sigma_curve = (curve.sigmas, curve.errors) if curve else None
        stored = self._encoding.signatures
        chunks = [(stored.select(held).read, len(held)) for _, held in stored.locate(self._indices)]
        self.signatures = lazy_rows(chunks, stored.parts * stored.width)

    @cached_property
    def decisions(self) -> FloatArray | None:
        if not self._job.bound.supervised:
            return None
        with Executor(self._store, Target(), console(stderr=True)) as executor:
            session, job = Session(executor), self._job
            return session.until_done(
                lambda: decisions_of(session, run_jobs(session, [job])[job]).read()
            )

    def descriptors(self, path: str, *, transformed: bool = False) -> tuple[FloatArray, Any]:
        """Return an item's (n, d) descriptors, and their (n, 2) x and y in the resized image.

        With `transformed` they are as they are coded. The positions are None if it has none.
        """
        descriptors = self._described(path)
        values = self._vocabulary.transformed(descriptors) if transformed else descriptors.floats()
        return values, None if descriptors.frames is None else descriptors.frames[:, :2]

    def codes(self, path: str) -> FloatArray:
        """Compute the weight of each of an item's descriptors for each word, (n, words)."""
        if (coding := self._encoding.encoder.coding) is None:
            raise InputError("This channel has no codebook, and so no codes.")
        book, (values, _) = self._vocabulary.codebook, self.descriptors(path, transformed=True)
        codes = [coding.encode(query).dense(len(book)) for query in book.queries(values)]
        return np.vstack([np.empty((0, len(book)), np.float32), *codes])

    def kernel(self) -> FloatArray:
        """Compute the channel's kernel between all items, (items, items), before its weight."""
        stored, count = self._encoding.signatures, len(self.paths)
        sums = np.empty((count, count), np.float32)
        for pair in combinations_with_replacement(panels(np.arange(count), stored.width), 2):
            tile = self._kernel.sums(*(stored.select(self._indices[rows]).read() for rows in pair))
            sums[np.ix_(*pair)], sums[np.ix_(*pair[::-1])] = tile, tile.T
        return self._kernel.finish(sums, self._kernel.width(sums[np.ix_(self.train, self.train)]))

    def _described(self, path: str) -> DescriptorSet:
        if path not in self.paths:
            raise InputError(f'No readable item is "{path}". Give one such as "{self.paths[0]}".')
        return self._encoding.descriptors.of_item(self._indices[self.paths.index(path)])


def _origin(folder: Path) -> dict[str, Any]:
    if not (record := read_record(folder)):
        raise InputError(f"{folder} has no run.json of softbow's. Give the --out of a run.")
    if "data" in record and not record.get("store"):
        raise InputError(f"{folder} is from evaluate, which stores nothing. Give a run's folder.")
    return record | {"config": folder / "config.yaml"}


def _choice(what: str, name: str | None, names: list[str]) -> str:
    if name is None and len(names) == 1:
        return names[0]
    if name not in names:
        cause = f"there are {len(names)}" if name is None else f'none is named "{name}"'
        raise InputError(f"{what}: {cause}. {suggestion(str(name), names)}")
    return name
