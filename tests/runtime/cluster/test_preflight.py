import pytest

from softbow.core.errors import RunError
from softbow.runtime.cluster.preflight import problem
from softbow.runtime.cluster.target import requirements


def test_a_worker_that_has_everything_is_admitted_and_the_store_stays_empty(tmp_path):
    with requirements([[tmp_path, tmp_path / "deleted"]], tmp_path / "store") as required:
        assert problem(required) is None
    assert list((tmp_path / "store").iterdir()) == []


def test_each_lack_is_named(tmp_path):
    missing = str(tmp_path / "missing")
    with requirements([], tmp_path / "store") as required:
        assert "the driver has 0.0.0" in problem(required | {"version": "0.0.0"})
        assert f"cannot read {missing}" in problem(required | {"visible": [[missing]]})
        assert "does not see the store" in problem(required | {"store": missing})
        assert "another folder than the driver's" in problem(required | {"token": missing})


def test_a_store_that_cannot_be_made_is_a_run_error(tmp_path):
    (tmp_path / "file").touch()
    with (
        pytest.raises(RunError, match="Cannot write to the store"),
        requirements([], tmp_path / "file" / "store"),
    ):
        pass
