import os
import subprocess
import time

import pytest
import yaml

from softbow.runtime.cluster.target import Target, connect


@pytest.fixture
def connected(tmp_path):
    """Connect with the store and the logs in a temporary folder."""

    def open_connection(visible=(), **where):
        Target(**where).validate()
        return connect(Target(**where), [[path] for path in visible], tmp_path / "store")

    return open_connection


@pytest.fixture
def cluster_file(tmp_path):
    """Write a cluster file for one small job on loopback, with the given keys changed."""

    def write(**keys):
        path = tmp_path / "cluster.yaml"
        defaults = {"kind": "slurm", "cores": 1, "memory": "1GB", "interface": "lo"}
        path.write_text(yaml.safe_dump(defaults | keys))
        return path

    return write


@pytest.fixture
def until():
    """Wait for a condition as the runner does, checking the connection meanwhile."""

    def wait(condition, connection=None):
        deadline = time.monotonic() + 90
        while not condition():
            assert time.monotonic() < deadline, "the condition never came true"
            if connection is not None:
                connection.check()
            time.sleep(0.02)

    return wait


@pytest.fixture
def queued():
    """List the ids of the Slurm jobs that wait or run, and were not there before the test."""
    if not os.environ.get("SLURM_CONF"):
        pytest.fail("SLURM_CONF is not set. Start a Slurm with .ci/slurm/start.")

    def ids():
        command = ["squeue", "--me", "--noheader", "--states=PENDING,RUNNING", "--format=%i"]
        return subprocess.check_output(command, text=True).split()

    before = set(ids())
    return lambda: [job for job in ids() if job not in before]


@pytest.fixture
def no_job_left(queued):
    yield
    assert queued() == []
