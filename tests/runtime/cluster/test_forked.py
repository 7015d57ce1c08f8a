"""Forks need a driver with no other thread, so each test has a process of its own."""

import subprocess
import sys
from textwrap import indent

import pytest

from softbow.runtime.cluster.environment import WORKER_ENVIRONMENT
from tests.runtime.cluster.processes import alive

DRIVER = """
import ctypes, os, sys, time
from pathlib import Path
import psutil
from softbow.runtime.cluster import watchdog
from softbow.runtime.cluster.environment import use_one_heap
from softbow.runtime.cluster.target import Target, connect
from softbow.runtime.progress import Progress
from softbow.core.text import console

def workers(count, without=None):
    while True:
        connection.check()
        info = client.scheduler_info()["workers"]
        if connection.count_workers() == len(info) == count and without not in info:
            return client.run(os.getpid)
        time.sleep(0.05)

watchdog.PULSE_SECONDS = 0.3
target, clock = Target(workers=2, may_fork=use_one_heap()), Progress(console()).doing("")
with clock, connect(target, [], Path("store")) as connection:
    client = connection.client
    first = workers(2)
    assert set(first.values()) == connection.workers.forked_pids
"""


@pytest.fixture
def drive(tmp_path):
    def run(steps):
        command = [sys.executable, "-c", DRIVER + indent(steps, "    ")]
        ended = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
        assert (ended.returncode, ended.stderr) == (0, "")
        return ended.stdout, "".join(log.read_text() for log in tmp_path.glob("store/logs/*"))

    return run


def test_a_fork_is_set_up_as_a_new_worker_is(drive):
    printed, log = drive("""
def facts():
    import cv2, dask, numpy
    from threadpoolctl import threadpool_info
    threads = {pool["num_threads"] for pool in threadpool_info()} | {cv2.getNumThreads()}
    address = numpy.empty(2**27, "uint8").ctypes.data
    heap = [line for line in open("/proc/self/maps") if "[heap]" in line][-1].split()[0]
    os.write(2, b"from a library\\n")
    print("from a task")
    tick = dask.config.get("distributed.admin.tick.limit")
    return threads, address < int(heap.split("-")[1], 16), os.getsid(0) == os.getpid(), tick
print(*client.submit(facts).result())
""")
    tick = WORKER_ENVIRONMENT["DASK_DISTRIBUTED__ADMIN__TICK__LIMIT"]
    assert printed == f"{{1}} True True {tick}\n"
    assert log == "from a library\nfrom a task\n"


@pytest.mark.parametrize("fate", ["kill", "terminate", "suspend"])
def test_a_fork_that_dies_or_freezes_is_replaced_and_a_busy_one_is_left(drive, fate):
    printed, _ = drive(f"""
(lost, pid), (kept, other) = first.items()
busy = client.submit(lambda: ctypes.PyDLL(None).sleep(4), workers=[kept])
psutil.Process(pid).{fate}()
busy.result()
now = workers(2, without=lost)
print(now[kept] == other, psutil.pid_exists(pid), connection.notes)
""")
    notes = ["A worker was frozen, and is replaced (1 so far)."] * (fate == "suspend")
    assert printed == f"True False {notes}\n"


@pytest.mark.parametrize("ending", ["pass", "os._exit(0)"])
def test_no_fork_outlives_the_driver(drive, until, ending):
    printed, _ = drive(f"""
busy = client.submit(time.sleep, 1000)
print(*first.values(), flush=True)
{ending}
""")
    forks = [int(pid) for pid in printed.split()]
    assert len(forks) == 2
    until(lambda: not any(map(alive, forks)))


INTERRUPTED = """
import os, signal
from pathlib import Path
import psutil
from softbow.runtime.cluster.target import Target, connect
from softbow.runtime.forks import Forks, in_background
from softbow.runtime.isolation import map_isolated

os.register_at_fork(after_in_parent=lambda: signal.raise_signal(signal.SIGINT))
try:
    {call}
except KeyboardInterrupt:
    print("interrupted", *(child.pid for child in psutil.Process().children()))
"""


@pytest.mark.parametrize(
    "call",
    [
        "connect(Target(3, may_fork=True), [], Path('store')).__enter__()",
        "in_background(signal.pause).__enter__()",
        "Forks(2)",
        "map_isolated(abs, [1])",
    ],
)
def test_ctrl_c_during_a_fork_is_raised_and_leaves_no_process(tmp_path, until, call):
    command = [sys.executable, "-c", INTERRUPTED.format(call=call)]
    ended = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60)
    word, *children = ended.stdout.split()
    assert (word, ended.stderr) == ("interrupted", "")
    until(lambda: not any(alive(int(pid)) for pid in children))
