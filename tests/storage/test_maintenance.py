"""softbow store ls, verify and prune."""

import os
import time
from pathlib import Path

import numpy as np
import pytest

from softbow.core.atomic import UNFINISHED
from softbow.storage.maintenance import DAY
from softbow.storage.store import MARKER, Store
from tests.commands import contents, refusal, softbow
from tests.storage.damage import flipped


@pytest.fixture
def entries(tmp_path, monkeypatch):
    """Entries of two stages, one of each written ten days ago."""
    monkeypatch.setenv("SOFTBOW_STORE", str(tmp_path))
    (store := Store(tmp_path)).prepare()
    entries = {}
    for stage in ("extract", "encode"):
        for age, days in (("old", 10), ("new", 0)):
            entry = entries[stage, age] = store.entry(stage, age)
            entry.write({"values": np.ones(100_000, np.uint8)}, about=f"[b]{stage}[/b] size=8")
            backdate(Path(entry), days)
    return entries


def backdate(path, days):
    os.utime(path, (time.time() - days * DAY,) * 2)


def test_ls_shows_counts_sizes_and_parameters(entries):
    *_, first, second, total = softbow("store", "ls", "--all").out.splitlines()
    for line, stage in ((first, "extract"), (second, "encode")):
        dataset, name, count, size, *rest = line.split()
        assert (name, count, rest) == (stage, "2", ["kB", "0.0", f"[b]{stage}[/b]", "size=8"])
        assert dataset == "(none)"
        assert 200 < float(size) < 205
    assert total.startswith("4 entries, 40")
    rows = [line.split()[:3] for line in softbow("store", "ls").out.splitlines()]
    assert ["(none)", "encode", "2"] in rows


def test_verify_names_the_damaged_entry_and_changes_nothing(entries, tmp_path):
    assert softbow("store", "verify")[:2] == (0, "4 entries checked, 0 damaged.\n")
    flipped((path := Path(entries["encode", "old"])) / "values" / "c.0")
    before, ended = contents(tmp_path), softbow("store", "verify")
    assert ended.status == 1
    assert ended.out.startswith(f'{path} is damaged: "values" fails its checksum.\n4 entries')
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("options", "gone"),
    [
        (["--older-than", 5], {("extract", "old"), ("encode", "old")}),
        (["--stage", "encode"], {("encode", "old"), ("encode", "new")}),
        (["--stage", "encode", "--older-than", 5], {("encode", "old")}),
        (["--older-than", 11], set()),
    ],
)
def test_prune_selects_by_age_and_stage_and_says_so(entries, options, gone):
    assert f"{len(gone)} entries" in softbow("store", "prune", "--yes", *options).out
    assert {name for name, entry in entries.items() if not entry.exists()} == gone


def test_prune_touches_only_entries_that_nobody_is_writing(entries, tmp_path):
    writing, abandoned = (tmp_path / "encode" / (UNFINISHED + digit * 16) for digit in "01")
    kept = [writing, tmp_path / "encode" / "notes", tmp_path / "mine" / ("a" * 32)]
    for folder in (*kept, abandoned):
        folder.mkdir(parents=True)
        (folder / "file").write_text("text")
    backdate(abandoned, 1)
    (link := tmp_path / "encode" / ("b" * 32)).symlink_to(kept[2])
    assert softbow("store", "prune", "--yes").status == 0
    assert set(contents(tmp_path)) - {link / "file"} == {
        tmp_path / MARKER,
        *(folder / "file" for folder in kept),
    }
    assert link.is_symlink()


def test_what_is_no_store_or_no_stage_is_refused(entries, tmp_path):
    assert 'Did you mean "encode"?' in refusal("store", "prune", "--stage", "encod")
    assert "is not a folder" in refusal("store", "ls", "--store", tmp_path / MARKER)
    (tmp_path / MARKER).unlink()
    assert "is not a softbow store" in refusal("store", "prune", "--yes")
    assert all(entry.exists() for entry in entries.values())


@pytest.mark.parametrize(
    "command", [["store", "ls"], ["store", "prune", "--yes"], ["run", "demo", "--data", "."]]
)
def test_a_newer_format_is_refused_by_name(entries, tmp_path, command):
    (tmp_path / MARKER).write_text('{"format_version": 99}')
    before = contents(tmp_path)
    assert refusal(*command).startswith(f"{tmp_path} is a store of format 99")
    assert contents(tmp_path) == before
