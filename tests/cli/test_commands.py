import json
import signal
import subprocess
import sys

import pytest

from softbow.core.version import __version__
from tests.commands import TINY, contents, read_rows, refusal, softbow
from tests.drawing import write_dataset
from tests.runs import run

COMMANDS = ["", "demo", "run", "train", "predict", "encode", "store"]
COMMANDS += ["store ls", "store verify", "store prune"]


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("SOFTBOW_STORE", raising=False)
    write_dataset("photos", per_class=4, side=48)
    dataset = {"path": "photos", "splits": {"folds": 2}}
    (tmp_path / "tiny.yaml").write_text(json.dumps(TINY | {"dataset": dataset}))


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_an_example_of_its_command(command):
    ended = softbow(*command.split(), "--help")
    assert ended.status == 0
    assert f"Example:\n    softbow {command}" in ended.out


@pytest.mark.parametrize("words", [["train"], ["store", "ls"]])
def test_help_imports_no_slow_library(words):
    command = [sys.executable, "-X", "importtime", "-m", "softbow", *words, "--help"]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    imported = {line.rpartition("|")[2].strip() for line in lines}
    assert "softbow.cli" in imported
    assert not imported & {"numpy", "numba", "dask", "zarr", "rich", "pydantic"}


def test_version():
    assert softbow("--version") == (0, f"softbow {__version__}\n", "")


def test_scores_go_to_stdout_and_progress_to_stderr(tmp_path):
    ended = softbow("run", "tiny.yaml")
    assert ended.status == 0
    assert "100.0" in ended.out
    assert ended.out.endswith("Report: softbow-results/report.html\n")
    assert "extract" in ended.err
    assert "extract" not in ended.out
    assert (tmp_path / "softbow-results" / "report.html").is_file()


def test_a_run_that_finds_everything_stored_imports_nothing_heavy():
    softbow("run", "tiny.yaml")
    command = [sys.executable, "-X", "importtime", "-m", "softbow", "run", "tiny.yaml"]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    imported = {line.rpartition("|")[2].strip() for line in lines}
    assert "softbow.planning.runner" in imported
    assert not imported & {"dask", "distributed", "pandas", "sklearn"}


@pytest.mark.parametrize(
    ("args", "says"),
    [
        (["absent.yaml"], "absent.yaml"),
        (["tiny.yaml", "--set", "coding.neighbours=3"], 'Did you mean "neighbors"?'),
        (["tiny.yaml", "--data", "[red]x[/red]"], "[red]x[/red] does not exist"),
        (["tiny.yaml", "--workers", "0"], "workers is 0"),
        (["tiny.yaml", "--workers", "1", "--scheduler", "tcp://127.0.0.1:1"], "Give only one"),
        (["tiny.yaml", "--out", "tiny.yaml"], "is not a folder"),
        (["tiny.yaml", "--store", "tiny.yaml"], "is not a folder"),
    ],
)
def test_bad_input_gets_one_line_before_anything_is_written(args, says, tmp_path):
    before = contents(tmp_path)
    assert says in refusal("run", *args)
    assert contents(tmp_path) == before


def test_a_dry_run_writes_nothing(tmp_path):
    before = set(tmp_path.iterdir())
    ended = softbow("run", "tiny.yaml", "--dry-run", "--set", "sweep.codebook.size=[5, 7]")
    assert ended.status == 0
    assert "codebook.size=7" in ended.out
    assert set(tmp_path.iterdir()) == before


def test_a_failed_arm_gives_status_1_after_the_outputs_are_written(monkeypatch):
    monkeypatch.setattr("softbow.coding.assignment.Soft.encode", lambda self, query: 1 / 0)
    sweep = "sweep.method={hard: {}, soft: {coding: soft}}"
    ended = softbow("run", "tiny.yaml", "--set", sweep)
    assert ended.status == 1
    assert ended.err.splitlines()[-1].startswith("1 of 2 arms failed")
    assert [row["status"] for row in read_rows("softbow-results/summary.csv")] == ["ok", "failed"]


def test_sigterm_unwinds_as_ctrl_c_does(monkeypatch):
    def terminated(*args):
        try:
            signal.raise_signal(signal.SIGTERM)
        finally:
            print("cleaned up")

    monkeypatch.setattr("softbow.api.running.execute", terminated)
    ended = softbow("run", "tiny.yaml")
    assert (ended.status, ended.out) == (130, "cleaned up\n")


@pytest.mark.parametrize(
    ("args", "typed", "status"),
    [([], "", 1), ([], "n\n", 1), (["--dry-run"], "", 0), (["--older-than", 1, "--yes"], "", 0)],
)
def test_prune_deletes_nothing_unless_it_is_confirmed(args, typed, status, tmp_path):
    softbow("run", "tiny.yaml")
    before = contents(tmp_path)
    assert softbow("store", "prune", *args, typed=typed).status == status
    assert contents(tmp_path) == before


def test_prune_deletes_the_chosen_stage_alone():
    softbow("run", "tiny.yaml")
    assert "encode" in softbow("store", "prune", "--stage", "encode", typed="y\n").out
    listed = softbow("store", "ls").out
    assert "extract" in listed
    assert "encode" not in listed
    assert "0 or more" in refusal("store", "prune", "--older-than", "-1", "--yes")


def test_verify_fails_on_damage(tmp_path):
    softbow("run", "tiny.yaml")
    assert softbow("store", "verify").status == 0
    next(tmp_path.glob("softbow-store/extract/*/values/c*")).unlink()
    assert softbow("store", "verify").status == 1


def test_the_first_run_on_a_machine_says_that_it_compiles(images, store, tmp_path, monkeypatch):
    assert "Compiling" not in run(images, store).said
    monkeypatch.setattr("softbow.core.jit.cache_folder", lambda: tmp_path / "kernels")
    assert "Compiling" in run(images, tmp_path / "other").said


def test_a_dry_run_of_train_gives_a_time_and_writes_nothing(tmp_path):
    before = set(tmp_path.iterdir())
    ended = softbow("train", "photos", "--config", "tiny.yaml", "--dry-run")
    assert ended.status == 0, ended
    assert "Time is a rough guess" in ended.out
    assert set(tmp_path.iterdir()) == before
