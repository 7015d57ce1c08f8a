import pytest

from softbow.core.errors import RunError
from softbow.runtime.cluster.preflight import needs_of_run, problem


def test_a_worker_that_has_everything_is_admitted_and_the_store_stays_empty(tmp_path):
    with needs_of_run([tmp_path], tmp_path / "store") as needs:
        assert problem(needs) is None
    assert list((tmp_path / "store").iterdir()) == []


def test_each_lack_is_named(tmp_path):
    missing = str(tmp_path / "missing")
    with needs_of_run([], tmp_path / "store") as needs:
        assert "the driver has 0.0.0" in problem(needs | {"version": "0.0.0"})
        assert f"cannot read {missing}" in problem(needs | {"visible": [missing]})
        assert "does not see the store" in problem(needs | {"store": missing})
        assert "another folder than the driver's" in problem(needs | {"token": missing})


def test_a_store_that_cannot_be_made_is_a_run_error(tmp_path):
    (tmp_path / "file").touch()
    with (
        pytest.raises(RunError, match="cannot write to the store"),
        needs_of_run([], tmp_path / "file" / "store"),
    ):
        pass
