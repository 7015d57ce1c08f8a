"""A driver and two workers in three network namespaces, joined by a bridge, with TLS."""

import os
import subprocess
import sys

import pytest

from tests.runs import results

pytestmark = pytest.mark.hosts

# The first two jobs run on one host each. A later one waits in the queue for ever.
COMMANDS = {
    "sbatch": """[ "$1" = --test-only ] && exit
        host=$(($(ls | grep -c ^job) + 1))
        if [ $host -gt 2 ]; then echo 1; exit; fi
        cp "$1" job$host
        HOST=$host setsid ip netns exec {prefix}$host bash job$host >log$host 2>&1 &
        echo $! | tee -a ids""",
    "squeue": "echo 1 PENDING Resources; for id in $(cat ids); do echo $id RUNNING None; done",
    "scancel": 'for id; do grep -qx "$id" ids && kill -9 -- "-$id"; done; true',
}
# Each worker notes that it publishes entries. That of host 1 may take its link down as it does.
WORKER = """
import os, subprocess, sys, time

def publish(event, args):
    if event == "os.rename" and "/extract/" in os.fspath(args[1]):
        open("worked" + os.environ["HOST"], "w").close()
        while not (os.path.exists("worked1") and os.path.exists("worked2")):
            time.sleep(0.1)
        if {cut} and os.environ["HOST"] == "1":
            subprocess.run("ip link set eth0 down".split(), check=True)

sys.addaudithook(publish)
"""


@pytest.fixture
def hosts():
    """The start of the namespaces' names. Host 0 is the driver's."""
    prefix = f"softbow{os.getpid()}-"
    lines = [f"netns add {prefix}{host}" for host in range(3)]
    lines += [f"-n {prefix}0 link add eth0 type bridge"]
    for host in (1, 2):
        lines += [
            f"-n {prefix}0 link add port{host} type veth peer name eth0 netns {prefix}{host}",
            f"-n {prefix}0 link set port{host} master eth0 up",
        ]
    for host in range(3):
        lines += [f"-n {prefix}{host} address add 192.0.2.{host + 1}/24 dev eth0"]
        lines += [f"-n {prefix}{host} link set {device} up" for device in ("lo", "eth0")]
    try:
        for line in lines:
            subprocess.run(["ip", *line.split()], check=True)
        yield prefix
    finally:
        for host in range(3):
            subprocess.run(["ip", "netns", "delete", f"{prefix}{host}"])


@pytest.mark.parametrize("cut", [False, True], ids=["whole", "a link is cut"])
def test_results_equal_a_local_run(hosts, arguments, cluster_file, local, tmp_path, cut):
    for name, script in COMMANDS.items():
        (tmp_path / name).write_text(f"#!/bin/bash\n{script.format(prefix=hosts)}\n")
        (tmp_path / name).chmod(0o755)
    (tmp_path / "sitecustomize.py").write_text(WORKER.format(cut=cut))
    prologue = [f"export PYTHONPATH={tmp_path}"]
    file = cluster_file(jobs=2, interface="eth0", job_script_prologue=prologue)
    driver = "ip", "netns", "exec", f"{hosts}0", sys.executable, "-m", "softbow", "run"
    environment = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    subprocess.run([*driver, *arguments, "--cluster", file], env=environment, check=True)
    assert results(tmp_path) == results(local)
    assert "tls://192.0.2.1:" in (tmp_path / "job1").read_text()
