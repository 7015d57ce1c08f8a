"""What softbow assumes of Dask beyond its public API."""

import subprocess
import sys

import click
import pytest

from softbow.runtime.cluster.batch.dask_internals import parse_worker_arguments

CHANGES_HANDLER = """
import signal
before = signal.getsignal(signal.SIGINT)
{}
print(signal.getsignal(signal.SIGINT) is not before)
"""
OURS = "from softbow.runtime.cluster.batch.dask_internals import import_jobqueue; import_jobqueue()"


@pytest.mark.parametrize(("line", "changes"), [("import dask_jobqueue", "True"), (OURS, "False")])
def test_importing_jobqueue_takes_ctrl_c_unless_it_is_prevented(line, changes):
    script = CHANGES_HANDLER.format(line)
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == changes


def test_the_options_of_dask_worker_can_be_read():
    found = parse_worker_arguments(["--lifetime", "2h", "--worker-port=9000"])
    assert found == {"lifetime": "2h", "worker_port": "9000"}
    with pytest.raises(click.ClickException):
        parse_worker_arguments(["--fast"])
