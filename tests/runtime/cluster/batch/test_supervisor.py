"""Job scripts and their supervision, with shell scripts in place of a batch system's commands."""

import os
import signal
from http.client import HTTPConnection

import pytest

from softbow.core.errors import InputError, RunError
from softbow.runtime.cluster import watchdog
from softbow.runtime.cluster.batch import supervisor

# Submit, list and cancel; what submitting prints; a running job's row. A job's id is its process's.
COMMANDS = {
    "slurm": ("sbatch", "squeue", "scancel", "Submitted batch job $!", "$id RUNNING None"),
    "pbs": ("qsub", "qstat", "qdel", "$!.server", "$id.server user q softbow 1 1 1 -- 1:00 R 0:00"),
    "sge": ("qsub", "qstat", "qdel", "Your job $! has been submitted", "$id 0.5 softbow user r"),
    "lsf": ("bsub", "bjobs", "bkill", "Job <$!> is submitted", "$id RUN"),
}


@pytest.fixture
def queue(tmp_path, monkeypatch):
    """Put a system's commands on the PATH, and give the folder with a file for each job."""
    programs, jobs = tmp_path / "bin", tmp_path / "queue"
    programs.mkdir()
    jobs.mkdir()
    monkeypatch.setenv("PATH", f"{programs}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setattr(supervisor, "FIRST_POLL_SECONDS", 0.1)

    def install(kind="slurm", **replaced):
        submit, listing, cancel, answer, row = COMMANDS[kind]
        scripts = {
            submit: f"""[ "$1" = --test-only ] && exit
                script=$(cat "$@"); log=$(sed -n 's/.* -o "\\(.*\\)"/\\1/p' <<<"$script")
                set -m
                (touch $BASHPID; bash -c "$script"; rm $BASHPID) >"$log" 2>&1 &
                until [ -e $! ] || ! kill -0 $!; do sleep 0.01; done
                echo "{answer}" """,
            listing: f'for id in $(ls); do echo "{row}"; done',
            cancel: 'for id; do [ -e "$id" ] && rm "$id" && kill -- "-$id"; done; true',
        }
        for name, script in (scripts | replaced).items():
            (programs / name).write_text(f"#!/bin/bash\ncd '{jobs}'\n{script}\n")
            (programs / name).chmod(0o755)
        return jobs

    return install


@pytest.mark.parametrize("kind", COMMANDS)
def test_a_job_script_starts_a_worker_that_is_cancelled_at_the_end(
    queue, connected, cluster_file, until, tmp_path, kind
):
    jobs = queue(kind)
    file = cluster_file(kind=kind, log_directory=str(tmp_path / "my logs"))
    with connected(cluster=file) as connection:
        task = connection.client.submit(abs, -1)
        until(task.done, connection)
        assert task.result() == 1
        assert connection.status() == "1 job running, 0 pending"
        assert connection.client.scheduler.address.startswith("tls://127.0.0.1:")
        info = connection.client.scheduler_info()
        for node in (info, *info["workers"].values()):
            http = HTTPConnection("127.0.0.1", node["services"]["dashboard"])
            http.request("GET", "/health")
            assert http.getresponse().status == 404
            http.close()
        [key] = tmp_path.rglob("key.pem")
        assert key.stat().st_mode & 0o077 == 0
    assert not key.exists()
    assert list(jobs.iterdir()) == []


def test_a_retired_job_is_succeeded_and_is_no_loss(queue, connected, cluster_file, until):
    queue()
    file = cluster_file(replacements=0, security=False, worker_extra_args=["--lifetime", "1s"])
    with connected(cluster=file) as connection:
        until(lambda: "job-2" in connection.roster.arrived, connection)
        until(lambda: "job-1" not in connection.jobs, connection)
        assert connection.losses == 0


def test_jobs_that_fail_at_once_stop_the_run_with_their_log(queue, connected, cluster_file, until):
    queue()
    file = cluster_file(job_script_prologue=["echo 'module: not found'; exit 1"])
    message = r'No job could start a worker.*job-3\.log ends with "module: not found"'
    with connected(cluster=file) as connection, pytest.raises(RunError, match=message):
        until(lambda: False, connection)


def test_a_job_that_never_connects_ends_the_wait(queue, connected, cluster_file, until):
    jobs = queue()
    with (
        connected(cluster=cluster_file(wait="2s", job_script_prologue=["sleep 99"])) as connection,
        pytest.raises(RunError, match=r"No worker for 2 s.*has not connected.*interface"),
    ):
        until(lambda: False, connection)
    assert list(jobs.iterdir()) == []


def test_a_refused_job_stops_the_run_with_the_systems_words(queue, connected, cluster_file, until):
    queue("pbs", qsub="echo 'qsub: Unknown queue' >&2; exit 1")
    with (
        connected(cluster=cluster_file(kind="pbs")) as connection,
        pytest.raises(RunError, match="refused: qsub: Unknown queue"),
    ):
        until(lambda: False, connection)


def test_a_dashboard_that_names_no_host_is_on_loopback(queue, connected, cluster_file):
    queue(sbatch="echo 7", scancel="true")
    file = cluster_file(scheduler_options={"dashboard_address": ":0"})
    with connected(cluster=file) as connection:
        host = connection.client.run_on_scheduler(
            lambda dask_scheduler: dask_scheduler.http_server.address
        )
        assert host == "127.0.0.1"


def test_jobs_that_cannot_be_cancelled_are_named(queue, connected, cluster_file, until, caplog):
    queue(sbatch="echo 7", squeue="echo 7 PENDING Priority", scancel="echo busy >&2; exit 1")
    with connected(cluster=cluster_file()) as connection:
        until(lambda: connection.status() == "0 jobs running, 1 pending", connection)
    assert "(busy). Run: scancel 7" in caplog.text


def test_a_machine_without_the_batch_system_is_refused(connected, cluster_file, monkeypatch):
    monkeypatch.setenv("PATH", "")
    with (
        pytest.raises(InputError, match="sbatch is not on the PATH"),
        connected(cluster=cluster_file()),
    ):
        pass


def test_a_job_on_another_cluster_is_listed_and_cancelled_there(
    queue, connected, cluster_file, until, tmp_path
):
    jobs = queue(
        sbatch="echo login3; echo Submitted batch job 7 on cluster far",
        squeue='[[ "$*" == *--clusters=far* ]] && echo 7 PENDING Priority',
        scancel='echo "$@" > cancelled',
    )
    with connected(cluster=cluster_file()) as connection:
        until(lambda: any("Priority" in j.listed.words for j in [*connection.jobs.values()]))
    assert (jobs / "cancelled").read_text() == "--clusters=far 7\n"
    assert list(tmp_path.glob("store/logs/*")), "a log may be copied there after its job ends"


def test_a_users_paths_stay_text_in_a_job_script(queue, connected, cluster_file, until, tmp_path):
    queue()
    odd = tmp_path / "a b; $(touch ran) `touch ran` \"c'"
    file = cluster_file(local_directory=str(odd), shared_temp_directory=str(odd), job_name="my job")
    with connected(cluster=file) as connection:
        until(connection.count_workers, connection)
        [scratch] = connection.client.run(lambda dask_worker: dask_worker.local_directory).values()
        assert scratch.startswith(f"{odd}/")
    assert not list(tmp_path.rglob("ran"))
    for keys in ({"job_name": "a\ntouch ran"}, {"log_directory": str(odd)}):
        with (
            pytest.raises(InputError, match="control char"),
            connected(cluster=cluster_file(**keys)),
        ):
            pass


def test_a_frozen_job_is_cancelled_and_replaced(queue, connected, cluster_file, until, monkeypatch):
    monkeypatch.setattr(watchdog, "PULSE_SECONDS", 0.3)
    queue(scancel='for id; do rm -f "$id"; kill -9 -- "-$id"; done; true')
    with connected(cluster=cluster_file(security=False)) as connection:
        until(connection.count_workers, connection)
        os.killpg(int(connection.jobs["job-1"].id), signal.SIGSTOP)
        task = connection.client.submit(abs, -1)
        until(task.done, connection)
        assert (task.result(), list(connection.jobs)) == (1, ["job-2"])
        assert "stopped answering" in connection.notes[0]
