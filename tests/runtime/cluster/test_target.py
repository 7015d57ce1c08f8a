import subprocess
import sys

import pytest

from softbow.core.errors import InputError
from softbow.runtime.cluster import resources
from softbow.runtime.cluster.target import Target


@pytest.mark.parametrize(
    ("where", "message"),
    [
        (Target(workers=2, scheduler="tcp://127.0.0.1:1"), "workers and scheduler each say"),
        (Target(workers=0), "workers is 0"),
        (Target(workers=1.5), "workers is 1.5"),
        (Target(scheduler="node1"), "is not an address"),
        (Target(scheduler="missing.json"), "no such file"),
        (Target(cluster="missing.yaml"), "no such cluster file"),
        (Target(client="tcp://127.0.0.1:1"), "must be a blocking distributed.Client"),
    ],
)
def test_a_wrong_choice_is_refused(where, message):
    with pytest.raises(InputError, match=message):
        where.validate()


@pytest.mark.parametrize("wait", ["soon", "0", "-1"])
def test_a_wrong_wait_is_refused(monkeypatch, wait):
    monkeypatch.setenv("SOFTBOW_WAIT", wait)
    with pytest.raises(InputError, match="SOFTBOW_WAIT"):
        Target().validate()


def test_local_workers_share_the_memory(monkeypatch):
    monkeypatch.setattr(resources, "memory", lambda: 8 * 10**9 + resources.DRIVER_MEMORY)
    assert Target(workers=4).memory_per_worker() == 2 * 10**9
    assert Target(workers=4).describe() == "4 workers on this machine, with 2.0 GB each"


def test_planning_a_local_run_imports_no_dask():
    script = (
        "import sys; from softbow.runtime.cluster.target import Target\n"
        "Target().validate(); Target().describe()\n"
        "print({'dask', 'distributed'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
