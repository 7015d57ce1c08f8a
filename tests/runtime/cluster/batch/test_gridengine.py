"""The command with real jobs of Grid Engine, whose queue has tcsh as its shell."""

import shutil
import subprocess

import pytest

from tests.commands import softbow
from tests.runs import results

pytestmark = pytest.mark.gridengine

# The first worker that is about to publish signatures deletes its own job.
DELETING_WORKER = """
import os, subprocess, sys, time

def delete(event, args):
    if event == "os.rename" and "/encode/" in os.fspath(args[1]) and not os.path.exists({note!r}):
        open({note!r}, "w").close()
        subprocess.run([{qdel!r}, os.environ["JOB_ID"]], check=True)
        time.sleep(100)

sys.addaudithook(delete)
"""


def test_results_equal_a_local_run_when_a_job_is_deleted(
    arguments, cluster_file, local, tmp_path, until
):
    code = DELETING_WORKER.format(note=f"{tmp_path}/note", qdel=shutil.which("qdel"))
    (tmp_path / "sitecustomize.py").write_text(code)
    file = cluster_file(
        kind="sge",
        cores=2,
        walltime="00:10:00",
        job_extra_directives=["-pe smp 2"],
        job_script_prologue=[f"export PYTHONPATH={tmp_path}"],
        log_directory=str(tmp_path / "my logs"),
    )
    ended = softbow("run", *arguments, "--cluster", file, workers=True)
    assert ended.status == 0, ended.err
    assert results(tmp_path) == results(local)
    assert len(list(tmp_path.glob("my logs/*/job-*.log"))) == 2
    until(lambda: not subprocess.check_output("qstat"))


def test_an_unknown_queue_stops_the_run_with_the_systems_words(arguments, cluster_file):
    file = cluster_file(kind="sge", queue="nowhere")
    ended = softbow("run", *arguments, "--cluster", file, workers=True)
    assert (ended.status, 'unknown queue "nowhere"' in ended.err) == (1, True)
