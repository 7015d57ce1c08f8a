"""The scheduling of a network's tasks, on CPUs that are declared to be GPUs."""

import os
import time
from typing import Literal

import numpy as np
import pytest
from distributed import Client, Scheduler, SpecCluster, Worker, get_worker

import softbow
from softbow.core.errors import RunError
from softbow.runtime.cluster.target import Target
from softbow.runtime.executor import Executor
from softbow.runtime.retries import results_of
from softbow.runtime.tasks import Estimate, Task
from softbow.storage.store import Store
from tests.runs import run


def workers_used(executor, count=30):
    """Run small tasks of both kinds. Give the workers of those for a GPU, and of the others."""

    def name():
        time.sleep(0.02)
        return str(get_worker().name)

    def used(on_gpu):
        estimate = Estimate(items=1)
        tasks = [Task("extract", name, estimate=estimate, on_gpu=on_gpu) for _ in range(count)]
        return {*results_of(executor, tasks)}

    return used(on_gpu=True), used(on_gpu=False)


def cluster_with(**resources):
    options = {"nthreads": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    workers = {
        name: {"cls": Worker, "options": options | {"resources": own}}
        for name, own in resources.items()
    }
    scheduler = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    return SpecCluster(workers, {"cls": Scheduler, "options": scheduler})


def test_local_workers_without_a_gpu_take_only_the_other_tasks(tmp_path, until):
    with Executor(Store(tmp_path), Target(workers=2)) as executor:
        executor.reserve(1, gpus=1)
        workers_used(executor, 2)
        until(lambda: executor.count_workers() == 2)
        with_gpu, others = workers_used(executor)
    assert with_gpu == {"gpu"}
    assert others - with_gpu


def test_each_local_worker_has_its_own_number_for_picking_a_gpu(tmp_path, until):
    def number():
        time.sleep(0.02)
        return os.environ["SOFTBOW_WORKER_NUMBER"]

    with Executor(Store(tmp_path), Target(workers=2)) as executor:
        executor.reserve(1, gpus=2)
        workers_used(executor, 2)
        until(lambda: executor.count_workers() == 2)
        tasks = [Task("extract", number, on_gpu=True) for _ in range(30)]
        assert {*results_of(executor, tasks)} == {"0", "1"}


@pytest.mark.parametrize(("resources", "expected"), [({"GPU": 1}, {"a"}), ({}, {"a", "b"})])
def test_a_users_cluster_is_held_to_gpus_only_if_it_declares_some(resources, expected, tmp_path):
    with (
        cluster_with(a=resources, b={}) as cluster,
        Client(cluster, set_as_default=False) as client,
        Executor(Store(tmp_path), Target(client=client)) as executor,
    ):
        with_gpu, others = workers_used(executor)
    assert (with_gpu, "b" in others) == (expected, True)


def test_losing_the_last_gpu_ends_the_wait(connected, until, monkeypatch):
    monkeypatch.setenv("SOFTBOW_WAIT", "0.2")
    with (
        cluster_with(a={"GPU": 1}, b={}) as cluster,
        connected(scheduler=cluster.scheduler_address) as connection,
    ):
        cluster.sync(cluster.scale_down, ["a"])
        with pytest.raises(RunError, match="No worker with a GPU"):
            until(lambda: False, connection)


@pytest.mark.usefixtures("registries")
@pytest.mark.parametrize("descriptor_disk", ["1 GB", "1 kB"])
def test_just_the_tasks_that_describe_images_wait_for_a_gpu(
    images, store, descriptor_disk, monkeypatch
):
    running, describing, waiting = [], set(), set()

    @softbow.register
    class OnGpu(softbow.Descriptor):
        kind: Literal["on_gpu"] = "on_gpu"

        def most_workers(self):
            return 1

        def descriptors(self, image):
            describing.update(running[-1:])
            return image.reshape(-1, 4)[:40], np.ones((40, 2))

    def arguments(task, result_of, original=Task.arguments):
        if result_of.__name__ == "get":  # It is about to run.
            running.append(task)
            waiting.update([task] * task.on_gpu)
        return original(task, result_of)

    monkeypatch.setattr(Task, "arguments", arguments)
    run(images, store, {"descriptor": "on_gpu", "descriptor_disk": descriptor_disk})
    assert describing == waiting
    stages = {task.stage for task in waiting}
    later = {"learn", "smooth", "encode", "explain"} if descriptor_disk == "1 kB" else set()
    assert stages == {"extract", *later}
