"""Bundles, graphs that are submitted in parts, and the lines of a log."""

import io
import operator
import re
import time

import pytest
from rich.console import Console

from softbow.runtime import on_dask, progress
from softbow.runtime.cluster.target import Target
from softbow.runtime.executor import Executor
from softbow.runtime.merging import MOST_BUNDLED, bundle
from softbow.runtime.retries import run_with_retries
from softbow.runtime.tasks import Estimate, Task, plan_total
from softbow.storage.store import Store


def inverses(count):
    return [Task("a", operator.truediv, (1, n), estimate=Estimate(items=1)) for n in range(count)]


@pytest.mark.parametrize(("count", "workers"), [(5, 1), (1000, 2), (1000, 100)])
def test_bundles_keep_every_task_in_order_and_shrink_toward_the_end(count, workers):
    bundles = list(bundle(tasks := inverses(count), workers).values())
    assert [task for members in bundles for task in members] == tasks
    lengths = [len(members) for members in bundles]
    assert lengths == sorted(lengths, reverse=True)
    assert (lengths[0], lengths[-1]) == (MOST_BUNDLED if workers == 2 else 1, 1)


def test_a_task_that_fails_in_a_bundle_fails_alone(store):
    with Executor(Store(store), None) as executor:
        failure, *others = map(run_with_retries(executor, tasks := inverses(200)).get, tasks)
    assert isinstance(failure, ZeroDivisionError)
    assert others == [1 / n for n in range(1, 200)]


def test_the_scheduler_holds_a_part_of_a_graph_whose_results_and_failures_still_pass_on(
    store, monkeypatch
):
    for name, value in {
        "SUBMITTED_TOGETHER": 7,
        "MOST_PENDING": 5,
        "PENDING_PER_WORKER": 0,
    }.items():
        monkeypatch.setattr(on_dask, name, value)
    terms, unfinished = inverses(150), []
    total, failing = plan_total("a", sum, terms[1:]), plan_total("a", sum, terms)
    with Executor(Store(store), Target(workers=2)) as executor:

        def count_unfinished(*_):
            tasks = list(executor._connection.client.cluster.scheduler.tasks.values())
            unfinished.append(sum(t.state in ("waiting", "queued", "processing") for t in tasks))

        monkeypatch.setattr(executor.progress, "advance", count_unfinished)
        results = executor.run([total, failing])
    assert results[total] == pytest.approx(sum(1 / n for n in range(1, 150)))
    assert isinstance(results[failing], ZeroDivisionError)
    assert 0 < max(unfinished) <= 12


def test_a_large_task_brings_no_warning_from_dask(store, recwarn):
    with Executor(Store(store), Target(workers=1)) as executor:
        task = Task("a", len, (bytes(20_000_000),))
        assert run_with_retries(executor, [task])[task] == 20_000_000
    assert [str(one.message) for one in recwarn if "large graph" in str(one.message)] == []


def test_a_log_gets_lines_with_the_time_while_a_task_or_the_driver_is_busy(store, monkeypatch):
    monkeypatch.setattr(progress, "LINE_SECONDS", 0.02)
    log = io.StringIO()

    def wait_for(pattern):
        for _ in range(2000):
            if re.search(rf"(?m)^\d\d:\d\d:\d\d {pattern}$", log.getvalue()):
                return True
            time.sleep(0.01)
        return False

    with Executor(Store(store), None, Console(file=log)) as executor:
        with executor.progress.doing("listing the files"):
            assert wait_for("still listing the files")
        line = r"a: 1 of 2 tasks, [\d,.]+ items a second, \d+ s left"
        waiting = Task("a", wait_for, (line,), estimate=Estimate(items=1))
        assert executor.run([inverses(2)[1], waiting])[waiting] is True
