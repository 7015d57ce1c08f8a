import errno
import json
import os
import tempfile
from pathlib import Path

import pytest

from softbow.core.errors import InputError, RunError
from softbow.report.folder import FILES, check_out
from softbow.report.outputs import write_outputs
from tests.report.synthetic import make_arm, make_dataset, make_outcome, make_sweep


@pytest.fixture
def outcome():
    return make_outcome([make_arm(make_dataset())])


def contents(folder):
    return {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def test_a_new_folder_is_accepted_and_not_created(tmp_path):
    check_out(tmp_path / "a" / "b")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("out", ["file", "file/below"])
def test_a_file_is_not_a_folder(tmp_path, out):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="is not a folder"):
        check_out(tmp_path / out)


def test_a_read_only_folder_is_refused(tmp_path, monkeypatch):
    def refuse(**_):
        raise OSError(errno.EROFS, os.strerror(errno.EROFS))

    monkeypatch.setattr(tempfile, "TemporaryFile", refuse)  # Permissions do not stop root.
    with pytest.raises(InputError, match="Read-only"):
        check_out(tmp_path)


@pytest.mark.parametrize("name", FILES)
def test_a_users_file_under_one_of_our_names_is_refused(tmp_path, outcome, name):
    (tmp_path / name).write_text('{"files": ["run.json"]}')
    before = contents(tmp_path)
    with pytest.raises(InputError, match=f"did not write .*{name}"):
        check_out(tmp_path, tmp_path / "config.yaml")
    with pytest.raises(InputError, match="did not write"):
        write_outputs(outcome, tmp_path)
    assert contents(tmp_path) == before


def test_a_second_run_replaces_the_first_and_keeps_other_files(tmp_path, outcome):
    (tmp_path / "notes.txt").write_text("mine")
    write_outputs(outcome, tmp_path)
    check_out(tmp_path)
    write_outputs(make_sweep({"method": ["a", "b"]}), tmp_path)
    after = contents(tmp_path)
    assert {name.partition("/")[0] for name in after} == {*FILES, "figures", "tables", "notes.txt"}
    assert after["notes.txt"] == b"mine"
    assert after["summary.csv"].count(b"\n") == 3


def test_an_edited_config_is_replaced_only_by_running_it(tmp_path, outcome):
    write_outputs(outcome, tmp_path)
    config = tmp_path / "config.yaml"
    config.write_text(config.read_text().replace("seed: 0", "seed: 1"))
    check_out(tmp_path, config)
    with pytest.raises(InputError, match="was edited"):
        check_out(tmp_path, tmp_path / "other.yaml")


def test_a_link_in_place_of_our_file_is_not_written_through(tmp_path, outcome):
    write_outputs(outcome, tmp_path / "out")
    (tmp_path / "out/results.csv").rename(tmp_path / "kept.csv")
    (tmp_path / "out/results.csv").symlink_to(tmp_path / "kept.csv")
    with pytest.raises(InputError, match="did not write"):
        check_out(tmp_path / "out")


@pytest.mark.parametrize("renames", [1, 6, len(FILES)])
def test_a_run_stopped_between_files_can_be_run_again(tmp_path, outcome, monkeypatch, renames):
    replace, done = Path.replace, []

    def stopping(source, target):
        if len(done) == renames:
            raise KeyboardInterrupt
        done.append(replace(source, target))

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", stopping)
        with pytest.raises(KeyboardInterrupt):
            write_outputs(outcome, tmp_path)
    assert json.loads((tmp_path / "run.json").read_text())["complete"] is False
    check_out(tmp_path)
    write_outputs(outcome, tmp_path)
    assert json.loads((tmp_path / "run.json").read_text())["complete"] is True


def test_a_full_disk_leaves_every_earlier_file(tmp_path, outcome, monkeypatch):
    write_outputs(outcome, tmp_path)
    before, written = contents(tmp_path), []

    def filling(descriptor):
        written.append(descriptor)
        if len(written) > 5:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", filling)
    with pytest.raises(RunError, match="No space"):
        write_outputs(make_sweep({"method": ["a", "b"]}), tmp_path)
    assert contents(tmp_path) == before


def test_each_arm_gets_its_own_safe_folder_of_result_files(tmp_path):
    dataset = make_dataset(splits=1)
    dataset.result_files = lambda test, decisions: {"../cat.txt": str(decisions.shape)}
    names = ["../../up", "a/b", "a b", "A:B", "..", "猫" * 200]
    write_outputs(make_sweep({"method": names}, dataset), tmp_path / "out")
    found = list(tmp_path.rglob("cat.txt"))
    assert {path.read_text() for path in found} == {"(12, 3)"}
    folders = {path.relative_to(tmp_path / "out/result_files").parts[0].lower() for path in found}
    assert len(folders) == len(names)


def test_result_files_of_an_earlier_run_stay_ours(tmp_path, outcome):
    dataset = make_dataset(splits=2)
    dataset.result_files = lambda *_: {"cat.txt": "scores"}
    challenge = make_outcome([make_arm(dataset)])
    for run in challenge, outcome, challenge:
        write_outputs(run, tmp_path)
        assert (tmp_path / "result_files/default/split-1/cat.txt").read_text() == "scores"
