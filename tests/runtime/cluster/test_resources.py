import os

import pytest

from softbow.runtime.cluster import resources

GIB = 2**30


def machine(root, membership, files):
    for name, text in {"proc/self/cgroup": membership, **files}.items():
        path = root / (name if name.startswith("proc") else f"sys/fs/cgroup/{name}")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{text}\n")
    return root


@pytest.fixture(autouse=True)
def affinity_of_16(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(16)), raising=False)


def test_limits_on_a_parent_group_count_in_version_2(tmp_path):
    files = {
        "job/cpu.max": "250000 100000",
        "job/memory.max": GIB,
        "job/step/cpu.max": "max 100000",
        "job/step/memory.max": "max",
    }
    root = machine(tmp_path, "0::/job/step", files)
    assert (resources.cpus(root), resources.memory(root)) == (3, GIB)


def test_limits_count_in_version_1_where_a_container_sees_only_its_own_group(tmp_path):
    files = {
        "cpu,cpuacct/cpu.cfs_quota_us": 400000,
        "cpu,cpuacct/cpu.cfs_period_us": 100000,
        "memory/memory.limit_in_bytes": GIB // 2,
    }
    root = machine(tmp_path, "4:memory:/docker/1\n2:cpu,cpuacct:/docker/1", files)
    assert (resources.cpus(root), resources.memory(root)) == (4, GIB // 2)


def test_affinity_is_the_limit_where_there_is_no_quota(tmp_path):
    assert resources.cpus(tmp_path) == 16
    files = {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100000}
    assert resources.cpus(machine(tmp_path, "1:cpu:/", files)) == 16


@pytest.mark.parametrize(("memory", "workers"), [(GIB // 4, 1), (4 * GIB, 2), (64 * GIB, 16)])
def test_default_workers_fit_in_memory(monkeypatch, memory, workers):
    monkeypatch.setattr(resources, "cpus", lambda: 16)
    monkeypatch.setattr(resources, "memory", lambda: memory)
    assert resources.default_workers() == workers
    assert 0 < resources.memory_share(workers) * workers < memory
