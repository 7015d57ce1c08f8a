"""Real jobs, with small functions as their tasks."""

import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from softbow.core.errors import InputError, RunError
from softbow.runtime.cluster.target import Target
from softbow.runtime.executor import Executor
from softbow.runtime.retries import results_of
from softbow.runtime.tasks import Task
from softbow.storage.store import Store

pytestmark = [pytest.mark.slurm, pytest.mark.usefixtures("no_job_left")]

WAITING_SCRIPT = """
import sys, time
from softbow.runtime.cluster.target import Target
from softbow.runtime.cluster.target import connect

with connect(Target(cluster=sys.argv[1]), [], "store"):
    time.sleep(1000)
"""


def test_each_core_of_each_job_is_a_worker(connected, cluster_file, until, tmp_path):
    logs = tmp_path / "100% of the logs"
    with connected(cluster=cluster_file(jobs=2, cores=2, log_directory=str(logs))) as connection:
        until(lambda: connection.count_workers() == 4, connection)
        jobs = connection.client.run(lambda: os.environ["SLURM_JOB_ID"])
        assert len(set(jobs.values())) == 2
        assert all(address.startswith("tls://127.0.0.1:") for address in jobs)
        assert connection.status() == "2 jobs running, 0 pending"
    assert sorted(log.name for log in logs.glob("*/*")) == ["job-1.log", "job-2.log"]


# Six killed workers are also the most that one task is given, and then the jobs are to blame.
@pytest.mark.parametrize(("cores", "jobs", "killed"), [(2, 3, False), (1, 6, True)])
def test_cancelled_jobs_are_replaced_up_to_the_cap_and_fail_no_task(
    cluster_file, until, tmp_path, cores, jobs, killed
):
    def note_job_and_wait():
        (tmp_path / f"{os.environ['SLURM_JOB_ID']}.{os.getpid()}.started").touch()
        time.sleep(1000)

    def started():
        notes = (map(int, note.stem.split(".")) for note in tmp_path.glob("*.started"))
        return dict(map(tuple, notes))

    def cancel_each_job():
        for count in range(1, jobs + 1):
            until(lambda count=count: len(started()) == count)
            job, worker = max(started().items())
            if killed:
                os.kill(worker, signal.SIGKILL)
            subprocess.run(["scancel", str(job)], check=True)

    target = Target(cluster=cluster_file(cores=cores, replacements=jobs - 1))
    message = rf"Lost {jobs} jobs, and replacements is {jobs - 1}.*job-{jobs}\.log"
    with Executor(Store(tmp_path / "store"), target) as executor, ThreadPoolExecutor() as threads:
        cancelling = threads.submit(cancel_each_job)
        with pytest.raises(RunError, match=message):
            results_of(executor, [Task("test", note_job_and_wait)])
        cancelling.result()


def test_workers_retire_before_their_walltime_and_a_new_job_takes_over(
    connected, cluster_file, until, tmp_path
):
    def work(number):
        with open(tmp_path / "jobs", "a") as file:
            print(os.environ["SLURM_JOB_ID"], file=file)
        time.sleep(0.5)
        return number

    def jobs_seen():
        return len(set((tmp_path / "jobs").read_text().split()))

    # The walltime must leave a busy machine the time to start a worker.
    with connected(cluster=cluster_file(walltime="0:40", replacements=0)) as connection:
        for number in range(100):
            task = connection.client.submit(work, number)
            until(task.done, connection)
            assert task.result() == number
            if jobs_seen() == 2:
                break
    assert jobs_seen() == 2


def test_a_bad_partition_is_refused_before_any_job(connected, cluster_file):
    with (
        pytest.raises(InputError, match="invalid partition specified: nowhere"),
        connected(cluster=cluster_file(queue="nowhere")),
    ):
        pass


def test_a_job_that_never_starts_ends_the_wait_with_slurms_reason(connected, cluster_file, until):
    file = cluster_file(wait="3s", job_extra_directives=["--begin=now+1hour"])
    with connected(cluster=file) as connection:
        until(lambda: connection.status() == "0 jobs running, 1 pending", connection)
        with pytest.raises(RunError, match="PENDING, BeginTime"):
            until(lambda: False, connection)


def test_a_wrong_python_stops_the_run_with_the_jobs_log(connected, cluster_file, until):
    with (
        connected(cluster=cluster_file(jobs=3, python="/no/python")) as connection,
        pytest.raises(RunError, match=r"job-\d\.log ends with .*/no/python: No such file"),
    ):
        until(lambda: False, connection)


def test_a_node_with_another_version_stops_the_run(connected, cluster_file, until, tmp_path):
    code = "from softbow.core import version; version.__version__ = '0.0.0'"
    (tmp_path / "sitecustomize.py").write_text(code)
    file = cluster_file(job_script_prologue=[f"export PYTHONPATH={tmp_path}"])
    with (
        connected(cluster=file) as connection,
        pytest.raises(RunError, match=r"has softbow 0\.0\.0, but the driver has"),
    ):
        until(connection.client.submit(abs, -1).done, connection)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_to_a_script_cancels_pending_jobs(cluster_file, queued, until, tmp_path, ending):
    file = cluster_file(jobs=2, job_extra_directives=["--hold"])
    driver = subprocess.Popen([sys.executable, "-c", WAITING_SCRIPT, file], cwd=tmp_path)
    try:
        until(lambda: len(queued()) == 2)
    finally:
        driver.send_signal(ending)
    assert driver.wait() != 0
    assert queued() == []


def test_running_jobs_end_when_the_driver_is_killed(cluster_file, queued, until, tmp_path):
    script = WAITING_SCRIPT.replace(
        "):\n",
        ") as connection:\n    print(connection.client.submit(abs, 1).result(), flush=True)\n",
    )
    command = [sys.executable, "-c", script, cluster_file()]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE) as driver:
        driver.stdout.readline()
        running = queued()
        driver.kill()
    assert len(running) == 1
    until(lambda: queued() == [])
