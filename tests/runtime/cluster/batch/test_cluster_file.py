import re
import subprocess
import sys
from pathlib import Path

import pytest

from softbow.core.errors import InputError
from softbow.runtime.cluster.batch.cluster_file import Supervision
from softbow.runtime.cluster.batch.systems import SYSTEMS
from softbow.runtime.cluster.target import Target

ROOT = Path(__file__).parents[4]
DIRECTIVES = {
    "slurm": ["#SBATCH --cpus-per-task=4", "#SBATCH -t 01:00:00", '#SBATCH -o "LOGS/job-1.log"'],
    "pbs": ["#PBS -l select=1:ncpus=4:mem=7630MB", "#PBS -l walltime=01:00:00"],
    "sge": ["#$ -pe smp 4", "#$ -l h_rt=01:00:00", "#$ -j y"],
    "lsf": ["#BSUB -n 4", "#BSUB -W 01:00"],
    "htcondor": ["MY.DaskWorkerCores = 4", "Error = LOGS/job-1.log", "should_transfer_files = NO"],
}


@pytest.mark.parametrize("kind", SYSTEMS)
def test_each_shipped_file_gives_a_job_of_four_workers_with_tls(kind):
    where = Target(cluster=ROOT / "deploy" / f"{kind}.yaml")
    script = where.describe()
    assert set(DIRECTIVES[kind]) <= set(script.splitlines())
    for part in (
        "-m distributed.cli.dask_worker tls://",
        "--nworkers 4",
        "--tls-key KEY/key.pem",
    ):
        assert part in script
    assert where.memory_per_worker() == 2 * 10**9
    if kind != "htcondor":
        assert 3600 - 540 <= float(re.search(r"--lifetime (\S+)s", script)[1]) <= 3600 - 360


def test_options_pass_through_as_they_are_written(tmp_path):
    path = tmp_path / "cluster.yaml"
    path.write_text(
        "cores: 8\nprocesses: 2\nmemory: 16 GB\nwalltime: 1:30:00\naccount: 0123\nqueue: no\n"
        "security: false\njob-extra-directives: [--qos=long]\n"
        "job_script_prologue: ['cd ${TMPDIR}']\nworker_extra_args: [--worker-port, 9000]\n"
    )
    script = Target(cluster=path).describe()
    for line in ("-t 1:30:00", "-A 0123", "-p no", "--qos=long"):
        assert f"#SBATCH {line}\n" in script
    assert "\ncd ${TMPDIR}\n" in script
    assert "--worker-port 9000" in script
    assert "tls" not in script
    assert Target(cluster=path).memory_per_worker() == 8 * 10**9


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"kind": "slrum"}, 'Did you mean "slurm"'),
        ({"walltme": "10"}, 'walltme: unknown key for slurm. Did you mean "walltime"'),
        ({"jobs": 0}, "jobs: "),
        ({"jobs": True}, "jobs: "),
        ({"wait": "soon"}, 'wait: "soon" is not a duration'),
        ({"cores": None}, "give each job's cores and memory"),
        ({"cores": "many"}, "cores is 'many'"),
        ({"cores": "4"}, "cores is '4'.*unquoted"),
        ({"processes": 2}, "processes is 2, but cores is 1"),
        ({"memory": 16}, "with a unit"),
        ({"memory": "lots"}, "with a unit"),
        ({"walltime": "an hour"}, 'walltime: "an hour" is not a time'),
        ({"job_script_prologue": "module load python"}, "expected a list"),
        ({"job_extra_directives": "--qos=long"}, "expected a list"),
        ({"scheduler_options": {"prot": 1}}, 'Did you mean "port"'),
        ({"worker_extra_args": ["--fast"]}, "worker_extra_args: No such option"),
        ({"worker_extra_args": ["--nthreads", 4]}, "workers take no nthreads"),
        ({"kind": "htcondor"}, "how much disk"),
    ],
)
def test_a_wrong_file_is_refused_in_one_line_that_names_it(cluster_file, keys, message):
    path = cluster_file(**keys)
    with pytest.raises(InputError, match=message) as refusal:
        Target(cluster=path).validate()
    assert str(refusal.value).startswith(f"{path}: ")
    assert "\n" not in str(refusal.value)


@pytest.mark.parametrize("call", ["validate()", "ThreadPoolExecutor().submit(validate).result()"])
def test_reading_a_file_works_in_any_thread_and_leaves_ctrl_c_alone(cluster_file, call):
    script = f"""
import signal, sys
from concurrent.futures import ThreadPoolExecutor
from softbow.runtime.cluster.target import Target

validate = Target(cluster=sys.argv[1]).validate
before = signal.getsignal(signal.SIGINT)
{call}
assert signal.getsignal(signal.SIGINT) is before
"""
    subprocess.run([sys.executable, "-c", script, cluster_file()], check=True)


def test_the_manual_lists_every_key():
    manual = (ROOT / "docs" / "clusters.md").read_text()
    assert [key for key in Supervision.model_fields if f"| `{key}` |" not in manual] == []
