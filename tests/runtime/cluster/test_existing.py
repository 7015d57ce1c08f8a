import socket

import pytest
from distributed import Client, LocalCluster

from softbow.core.errors import RunError
from softbow.runtime.cluster import existing
from softbow.runtime.cluster.target import Target


@pytest.fixture
def cluster():
    with LocalCluster(
        n_workers=1,
        threads_per_worker=2,
        memory_limit="8GB",
        processes=False,
        protocol="tcp",
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
    ) as cluster:
        yield cluster


def test_a_client_is_used_and_left_open(cluster, connected):
    with Client(cluster, set_as_default=False) as client:
        with connected(client=client) as connection:
            assert connection.client is client
            assert connection.status() == "1 worker"
        assert client.submit(abs, -1).result() == 1
        assert Target(client=client).memory_per_worker() == 4 * 10**9


def test_a_scheduler_is_left_running(cluster, connected):
    assert Target(scheduler=cluster.scheduler_address).memory_per_worker() == 4 * 10**9
    for number in range(2):
        with connected(scheduler=cluster.scheduler_address) as connection:
            assert connection.client.submit(abs, -number).result() == number


def test_workers_are_checked_before_any_task(cluster, connected, tmp_path):
    with (
        pytest.raises(RunError, match=r"cannot read .*images"),
        connected([tmp_path / "images"], scheduler=cluster.scheduler_address),
    ):
        pass


def test_a_worker_that_arrives_later_is_checked_too(cluster, connected, until, tmp_path):
    (tmp_path / "images").mkdir()
    with connected([tmp_path / "images"], scheduler=cluster.scheduler_address) as connection:
        (tmp_path / "images").rmdir()
        cluster.scale(2)
        with pytest.raises(RunError, match="cannot read"):
            until(lambda: False, connection)


def test_a_cluster_without_workers_ends_the_wait(cluster, connected, until, monkeypatch):
    monkeypatch.setenv("SOFTBOW_WAIT", "0.2")
    cluster.scale(0)
    with (
        connected(scheduler=cluster.scheduler_address) as connection,
        pytest.raises(RunError, match=r"No worker for 0\.2 s"),
    ):
        until(lambda: False, connection)


def test_a_scheduler_that_goes_away_is_reported(cluster, connected, until):
    with connected(scheduler=cluster.scheduler_address) as connection:
        cluster.close()
        with pytest.raises(RunError, match="Dask scheduler"):
            until(lambda: False, connection)


def test_an_address_where_no_scheduler_listens_is_reported(connected, monkeypatch):
    monkeypatch.setattr(existing, "CONNECT_SECONDS", 0.2)
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{reserved.getsockname()[1]}"
        with pytest.raises(RunError, match="cannot connect"), connected(scheduler=address):
            pass
