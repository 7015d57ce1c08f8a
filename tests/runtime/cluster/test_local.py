import asyncio
import ctypes
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection

import psutil
import pytest
from distributed import KilledWorker, default_client

from softbow.core.errors import RunError
from softbow.runtime.cluster import watchdog
from tests.runtime.cluster.processes import alive

UNGUARDED_SCRIPT = """
import sys, time
from pathlib import Path
from softbow.runtime.cluster.target import Target, connect

with connect(Target(workers=1), [], Path("store")) as connection:
    print(connection.client.submit(abs, -3).result(), flush=True)
    busy = connection.client.submit(time.sleep, 1000)
    sys.stdin.readline()
"""


def listening(processes):
    sockets = (socket for process in processes for socket in process.net_connections())
    return {socket.laddr for socket in sockets if socket.status == psutil.CONN_LISTEN}


def test_workers_are_single_threaded_private_and_leave_nothing(connected, until, tmp_path):
    def thread_counts():
        import cv2
        import numba
        from threadpoolctl import threadpool_info

        pools = {pool["num_threads"] for pool in threadpool_info()}
        return pools | {cv2.getNumThreads(), numba.config.NUMBA_NUM_THREADS}

    before = listening([psutil.Process()])
    with connected(workers=2) as connection:
        until(lambda: connection.status() == "2 workers", connection)
        assert list(connection.client.nthreads().values()) == [1, 1]
        assert connection.client.submit(thread_counts).result() == {1}
        with pytest.raises(ValueError, match="No clients found"):
            default_client()
        parent = psutil.Process(connection.workers.processes[0].pid)
        family = [parent, *parent.children()]
        opened = listening([psutil.Process(), *family]) - before
        assert {address.ip for address in opened} == {"127.0.0.1"}
        info = connection.client.scheduler_info()
        for node in (info, *info["workers"].values()):
            for page in ("", "health", "metrics", "info/main/workers.html"):
                http = HTTPConnection("127.0.0.1", node["services"]["dashboard"])
                http.request("GET", f"/{page}")
                assert http.getresponse().status == 404
                http.close()
        busy = connection.client.submit(time.sleep, 1000)
        assert not busy.done()
    until(lambda: not any(map(alive, family)))
    assert listening([psutil.Process()]) == before
    assert [path.name for path in tmp_path.rglob("*")] == ["store"]


@pytest.mark.usefixtures("quick_restarts")
def test_a_crashing_task_fails_and_workers_come_back_however_often(
    connected, until, tmp_path, capfd
):
    with connected(workers=1) as connection:
        until(lambda: connection.status() == "1 worker", connection)
        # A worker that dies while its nanny is still starting ends the nanny too.
        connection.client.submit(time.sleep, 1).result()
        for _ in range(12):
            crash = connection.client.submit(lambda: os.kill(os.getpid(), 9), pure=False)
            until(crash.done, connection)
            assert isinstance(crash.exception(), KilledWorker)
        assert connection.client.submit(abs, -1).result() == 1
    [log] = (tmp_path / "store/logs").iterdir()
    assert log.read_text().count("Restarting worker") == 24
    assert capfd.readouterr() == ("", "")


def test_a_terminated_worker_is_replaced(connected, until):
    with connected(workers=2) as connection:
        until(lambda: connection.status() == "2 workers", connection)
        first = psutil.Process(connection.client.submit(os.getpid).result())
        addresses = set(connection.client.nthreads())
        first.terminate()
        until(lambda: len(addresses ^ set(connection.client.nthreads())) == 2, connection)
        assert not alive(first)
        assert first.pid not in connection.client.run(os.getpid).values()


def test_tasks_finish_when_the_workers_parent_is_killed(connected, until):
    with connected(workers=1) as connection:
        first = psutil.Process(connection.client.submit(os.getpid).result())
        first.parent().kill()
        until(lambda: not alive(first), connection)
        second = connection.client.submit(os.getpid, pure=False)
        until(second.done, connection)
        assert second.result() != first.pid


def test_workers_that_cannot_start_are_reported_with_their_log(
    connected, until, tmp_path, monkeypatch
):
    python = tmp_path / "python"
    python.write_text("#!/bin/sh\necho 'No module named numpy' >&2\nexit 1\n")
    python.chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(python))
    message = r'could not start.*workers-\d+.log ends with "No module named numpy"'
    with connected(workers=1) as connection, pytest.raises(RunError, match=message):
        until(lambda: False, connection)


def test_a_worker_that_lacks_the_data_is_given_no_task(connected, until, tmp_path):
    with connected([tmp_path / "images"], workers=1) as connection:
        task = connection.client.submit((tmp_path / "ran").touch)
        with pytest.raises(RunError, match=r"cannot read .*images"):
            until(task.done, connection)
    assert not (tmp_path / "ran").exists()


def test_it_works_in_a_thread_with_a_running_event_loop_as_in_a_notebook(connected):
    async def cell():
        with connected(workers=1) as connection:
            return connection.client.submit(abs, -2).result()

    with ThreadPoolExecutor() as pool:
        assert pool.submit(asyncio.run, cell()).result() == 2


@pytest.mark.parametrize("ending", [None, signal.SIGINT, signal.SIGKILL])
def test_no_worker_outlives_a_script_without_main_guard(tmp_path, until, ending):
    (tmp_path / "script.py").write_text(UNGUARDED_SCRIPT)
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "script.py"], cwd=tmp_path, **pipes) as driver:
        assert driver.stdout.readline() == b"3\n"
        family = psutil.Process(driver.pid).children(recursive=True)
        assert len(family) >= 2
        if ending:
            driver.send_signal(ending)
        output = driver.communicate()
    if ending is None:
        assert (driver.returncode, output) == (0, (b"", b""))
    until(lambda: not any(map(alive, family)))


@pytest.mark.parametrize("frozen", ["worker", "nanny too"])
def test_a_frozen_worker_is_replaced_and_a_busy_one_is_not(connected, until, monkeypatch, frozen):
    def hold_the_interpreter():
        ctypes.PyDLL(None).sleep(4)
        return os.getpid()

    monkeypatch.setattr(watchdog, "PULSE_SECONDS", 0.3)
    with connected(workers=1) as connection:
        first = psutil.Process(connection.client.submit(os.getpid).result())
        if frozen == "worker":
            assert connection.client.submit(hold_the_interpreter).result() == first.pid
        else:
            first.parent().suspend()
        assert connection.notes == []
        first.suspend()
        task = connection.client.submit(os.getpid, pure=False)
        until(task.done, connection)
        assert task.result() != first.pid
        assert not alive(first)
        [note] = connection.notes
        assert "is replaced" in note
