import os

import cv2
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from softbow.core.threads import one_thread


def thread_counts():
    return {pool["num_threads"] for pool in threadpool_info()} | {cv2.getNumThreads()}


@pytest.fixture
def two_threads(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    before = cv2.getNumThreads()
    cv2.setNumThreads(2)
    with threadpool_limits(2):
        yield
    cv2.setNumThreads(before)


def test_libraries_have_one_thread_inside_and_their_own_number_after(two_threads):
    before = thread_counts(), dict(os.environ)
    assert 2 in before[0]
    with one_thread():
        assert thread_counts() == {1}
        assert os.environ["OMP_NUM_THREADS"] == "1"
    assert (thread_counts(), dict(os.environ)) == before


def test_a_task_that_ends_leaves_the_limit_to_one_that_still_runs(two_threads):
    first, second = one_thread(), one_thread()
    first.__enter__()
    with second:
        first.__exit__(None, None, None)
        assert cv2.getNumThreads() == 1
        assert {p["num_threads"] for p in threadpool_info() if p["user_api"] == "blas"} == {1}
    assert cv2.getNumThreads() == 2
