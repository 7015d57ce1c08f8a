import subprocess
import sys

import pytest

from softbow.core.errors import InputError
from softbow.runtime.cluster import Where, resources


@pytest.mark.parametrize(
    ("where", "message"),
    [
        (Where(workers=2, scheduler="tcp://127.0.0.1:1"), "workers and scheduler each say"),
        (Where(workers=0), "workers is 0"),
        (Where(workers=1.5), "workers is 1.5"),
        (Where(scheduler="node1"), "is not an address"),
        (Where(scheduler="missing.json"), "no such file"),
        (Where(cluster="missing.yaml"), "no such cluster file"),
        (Where(client="tcp://127.0.0.1:1"), "must be a blocking distributed.Client"),
    ],
)
def test_a_wrong_choice_is_refused(where, message):
    with pytest.raises(InputError, match=message):
        where.validate()


@pytest.mark.parametrize("wait", ["soon", "0", "-1"])
def test_a_wrong_wait_is_refused(monkeypatch, wait):
    monkeypatch.setenv("SOFTBOW_WAIT", wait)
    with pytest.raises(InputError, match="SOFTBOW_WAIT"):
        Where().validate()


def test_local_workers_share_the_memory(monkeypatch):
    monkeypatch.setattr(resources, "memory", lambda: 8 * 10**9 + resources.DRIVER_MEMORY)
    assert Where(workers=4).memory_per_worker() == 2 * 10**9
    assert Where(workers=4).describe() == "4 workers on this machine, with 2.0 GB each"


def test_planning_a_local_run_imports_no_dask():
    script = (
        "import sys; from softbow.runtime.cluster import Where\n"
        "Where().validate(); Where().describe()\n"
        "print({'dask', 'distributed'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
