"""Steering `ridge` and `linear`. The driver learns only whether each solver has finished.

All fits advance together, one round of tasks at a time. A solver's state lies in the store between
rounds, so an interrupted fit goes on from its last step. The states are dropped once it is stored.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from softbow.classifiers.data import BaseKernel, Rounds, Solver
from softbow.core.arrays import FloatArray, IntArray
from softbow.core.learning import State
from softbow.core.truth import Truth
from softbow.planning.batches import waves
from softbow.planning.jobs import JobPlan
from softbow.planning.session import ResultsByKey, Session
from softbow.runtime.tasks import Estimate, Task
from softbow.stages.classify import write_fit
from softbow.stages.sums import Passes, Summand
from softbow.storage.keys import digest
from softbow.storage.store import Entry

STEP_DIGITS = 6
"""The key of a solver's state ends in its step's number, so that the last one can be found."""


def run_solvers(session: Session, plans: list[JobPlan]) -> None:
    """Fit each job whose classifier is not yet stored. Its signatures must already be stored."""
    fits = {plan.classify.fit.entry: plan for plan in plans if plan.classify}
    sharing, sizes = defaultdict(list), dict[tuple[str, ...], float]()
    for task in session.missing(plan.classify.fit for plan in plans if plan.classify):
        if plan := fits.get(task.entry):
            sharing[signatures := tuple(c.encoding.key for c in plan.channels)].append(plan)
            sizes[signatures] = max(task.estimate.memory, sizes.get(signatures, 0))
    for wave in waves(sizes, session.executor.count_workers()):
        passes = Passes()
        planners = [BlockPlanner(session, plan, passes) for key in wave for plan in sharing[key]]
        running = {planner.fit: planner.rounds() for planner in planners}
        while running:
            asked = ResultsByKey(running, partial(_next_round, running))
            for fit, error in asked.errors.items():
                session.fail(fit, error)
            running = {fit: running[fit] for fit, tasks in asked.values.items() if tasks}
            passes.plan()
            items_to_go = sum(planner.items_to_go for planner in planners)
            session.executor.progress.announce("classify", items_to_go)
            session.compute(task for tasks in asked for task in tasks)


def _next_round(running: dict[Task, Iterator[list[Task]]], fit: Task) -> list[Task]:
    return next(running[fit], [])


class BlockPlanner:
    """Implements `BlockData` for one job, by returning a task for each value that is asked for."""

    def __init__(self, session: Session, plan: JobPlan, passes: Passes) -> None:
        assert plan.classify is not None
        self.labels, self.kernels = plan.data.labels, plan.data.kernels
        self.outer_folds = plan.data.outer_folds
        self.classifier, self.fit = plan.classify.classifier, plan.classify.fit
        self._about = plan.classify.about
        self._session, self._passes = session, passes
        self._encodings = [channel.encoding for channel in plan.channels]
        self._indices = np.concatenate([plan.data.split.train, plan.data.split.val])
        self._finished: list[Entry] = []
        self.items_to_go = 0
        """About how many items its solvers will still go through, in all their steps."""

    def rounds(self) -> Iterator[list[Task]]:
        """Yield the tasks of each round, which must be computed before the next is asked for."""
        trained = yield from self.classifier.plan(self)
        args = self.fit.entry, trained, self._about
        yield [replace(self.fit, function=write_fit, args=args, after=())]
        self._session.check([self.fit])
        for entry in self._finished:
            self._session.drop(entry)

    def call(self, function: Callable[..., Any], *args: Any) -> Task:
        return Task("classify", function, args)

    def gather(self, rows: IntArray, base: BaseKernel | None = None) -> list[Task]:
        encodings = [self._encodings[base.channel]] if base else self._encodings
        return self._passes.gather(encodings, self._indices[rows])

    def sum(
        self,
        function: Callable[..., State],
        rows: IntArray,
        weights: FloatArray,
        size: int,
        *args: Any,
    ) -> Task:
        summand = Summand(function, self._indices[rows], self.labels.truth[rows], weights, args)
        return self._passes.request_sum(self.classifier.kind, self._encodings, summand, size)

    def iterate(
        self, solvers: Sequence[Solver], starts: list[Task], rows: IntArray, weights: FloatArray
    ) -> Rounds[list[Task]]:
        session, steps, superseded = self._session, dict[Solver, Task](), list[Entry]()
        for place, (solver, start) in enumerate(zip(solvers, starts, strict=True)):
            prefix, stored = self._stored_states(len(self._finished) + place)
            number = _step_of(stored[-1]) if stored else 0
            steps[solver] = self._plan_step(solver, prefix, number, start)
            superseded += stored[:-1]
        running = list(solvers)
        while running:
            yield [steps[solver] for solver in running]
            running = [s for s in running if not session.read(steps[s]).attrs["finished"]]
            while superseded:
                session.drop(superseded.pop())
            self.items_to_go = 0
            for solver in running:
                superseded.append(last := steps[solver].entry)
                size = 4 * self.kernels[-1].columns.stop * len(solver.classes)
                sums = self.sum(solver_sums, rows, weights, size, solver, last)
                number = _step_of(last) + 1
                self.items_to_go += len(rows) * max(solver.usual_steps - number + 1, 1)
                state = self.call(next_state, solver, last, sums)
                steps[solver] = self._plan_step(solver, last.key[:-STEP_DIGITS], number, state)
        self._finished += [step.entry for step in steps.values()]
        return [self.call(Entry.arrays, step.entry) for step in steps.values()]

    def _stored_states(self, number: int) -> tuple[str, list[Entry]]:
        """Give the start of the keys of this fit's nth solver, and its stored states in order."""
        prefix = digest(self.fit.entry.key, number)[:-STEP_DIGITS]
        keys = sorted(k for k in self._session.stored_keys("classify") if k.startswith(prefix))
        return prefix, [self.fit.entry._replace(key=key) for key in keys]

    def _plan_step(self, solver: Solver, prefix: str, number: int, state: Task) -> Task:
        entry = self.fit.entry._replace(key=f"{prefix}{number:0{STEP_DIGITS}x}")
        estimate = Estimate(attrs={"finished": number >= solver.usual_steps})
        about = f"{self._about}, an unfinished fit"
        # The state is made in the task that writes it, so that no worker holds it in between.
        args = about, state.function, *state.args
        return Task.writing(entry, write_state, *args, estimate=estimate, counted=False)


def _step_of(state: Entry) -> int:
    return int(state.key[-STEP_DIGITS:], 16)


def solver_sums(
    signatures: FloatArray, truth: Truth, weights: FloatArray, solver: Solver, state: Entry
) -> State:
    return solver.sums(signatures, truth, weights, state.arrays("query")["query"])


def next_state(solver: Solver, last: Entry, sums: State) -> State:
    return solver.step(last.arrays(), sums)


def write_state(entry: Entry, about: str, function: Callable[..., State], *args: Any) -> None:
    state = function(*args)
    arrays = {name: np.asarray(value) for name, value in state.items()}
    entry.write(arrays, about=about, finished="solution" in state)
