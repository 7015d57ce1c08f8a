"""The command and the scripts in deploy/, with real jobs."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.commands import refusal, softbow
from tests.core.test_plugins import EXAMPLES
from tests.runs import results

pytestmark = [pytest.mark.slurm, pytest.mark.usefixtures("no_job_left")]

DEPLOY = Path(__file__).parents[4] / "deploy"

# The first worker that is about to publish signatures cancels its own job.
CANCELLING_WORKER = """
import os, subprocess, sys, time

def cancel(event, args):
    if event == "os.rename" and "/encode/" in os.fspath(args[1]) and not os.path.exists({note!r}):
        open({note!r}, "w").close()
        subprocess.run(["scancel", os.environ["SLURM_JOB_ID"]], check=True)
        time.sleep(100)

sys.addaudithook(cancel)
"""


def test_results_equal_a_local_run(arguments, cluster_file, local, tmp_path):
    ended = softbow("run", *arguments, "--cluster", cluster_file(jobs=2), workers=True)
    assert ended.status == 0, ended.err
    assert "running" in ended.err
    assert results(tmp_path) == results(local)


@pytest.mark.usefixtures("registries")
def test_a_plugin_runs_in_jobs(arguments, cluster_file, tmp_path):
    Path("mine.py").write_text(EXAMPLES)
    arguments += ["--plugin", "mine.py", "--set", "descriptor=pixels", "--set", "coding=triangle"]
    assert softbow("run", *arguments, "--cluster", cluster_file(), workers=True).status == 0
    assert softbow("run", *arguments, "--store", "here/store", "--out", "here/out").status == 0
    assert results(tmp_path) == results(tmp_path / "here")


def test_results_equal_a_local_run_when_a_job_is_cancelled(
    arguments, cluster_file, local, tmp_path
):
    (tmp_path / "sitecustomize.py").write_text(CANCELLING_WORKER.format(note=f"{tmp_path}/note"))
    file = cluster_file(job_script_prologue=[f"export PYTHONPATH={tmp_path}"])
    ended = softbow("run", *arguments, "--cluster", file, workers=True)
    assert ended.status == 0, ended.err
    first, _ = sorted(tmp_path.glob("store/logs/*/job-*.log"))
    assert "CANCELLED" in first.read_text()
    assert results(tmp_path) == results(local)


@pytest.mark.timeout(60)
def test_a_bad_partition_is_refused_in_one_line(arguments, cluster_file):
    line = refusal("run", *arguments, "--cluster", cluster_file(queue="nowhere"), workers=True)
    assert "invalid partition specified: nowhere" in line


def test_a_dry_run_prints_the_job_script_and_submits_nothing(arguments, cluster_file, tmp_path):
    file = cluster_file(queue="debug")
    ended = softbow("run", *arguments, "--cluster", file, "--dry-run", workers=True)
    assert ended.status == 0
    assert "\n#SBATCH -p debug\n" in ended.out
    assert list(tmp_path.iterdir()) == [file]


def test_sigterm_cancels_pending_jobs(arguments, cluster_file, queued, until):
    file = cluster_file(jobs=2, job_extra_directives=["--hold"])
    command = [sys.executable, "-m", "softbow", "run", *arguments, "--cluster", file]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as driver:
        try:
            until(lambda: len(queued()) == 2)
        finally:
            driver.send_signal(signal.SIGTERM)
        assert "Traceback" not in driver.stderr.read()
    assert (driver.returncode, queued()) == (130, [])


@pytest.mark.parametrize("script", ["driver.sbatch", "allocation.sbatch"])
def test_the_driver_runs_as_a_job(arguments, cluster_file, local, tmp_path, script):
    own = ["--cluster", cluster_file()] if script == "driver.sbatch" else []
    size = [] if own else ["--ntasks=2"]
    job = subprocess.run(["sbatch", "--wait", *size, DEPLOY / script, *arguments, *own])
    [log] = tmp_path.glob("softbow-*.log")
    assert job.returncode == 0, log.read_text()
    assert results(tmp_path) == results(local)
    assert not list(tmp_path.glob(".softbow-*"))
