"""Runs whose descriptors or signatures do not fit the disk."""

import pytest

from softbow.core.errors import InputError
from softbow.planning import runner
from softbow.storage.store import Store
from tests.runs import computed, entries, numbers, run, stored

LATER = "learn", "smooth", "encode", "kernel", "classify"


def test_descriptors_beyond_the_budget_are_not_kept_and_nothing_else_changes(images, store, clean):
    outcome = run(images, store, {"descriptor_disk": "1 kB"})
    assert "would exceed descriptor_disk" in outcome.said
    assert not any(entry.arrays() for entry in entries(store, "extract"))
    assert numbers(outcome) == clean.numbers
    assert stored(store, *LATER) == stored(clean.store, *LATER)
    assert computed(run(images, store, {"descriptor_disk": "1 kB"})) == {}


def test_descriptors_that_are_already_stored_are_used_whatever_the_budget(images, warm):
    assert computed(run(images, warm, {"descriptor_disk": "1 kB"})) == {}


def test_dense_signatures_that_outgrow_the_disk_are_refused(images, store, monkeypatch):
    monkeypatch.setattr(runner, "FEW_BYTES", 0)
    monkeypatch.setattr(Store, "free_bytes", lambda _: 10_000)
    with pytest.raises(InputError, match=r"signatures and kernels need .* has 10\.0 kB free"):
        run(images, store, {"coding": "vlad", "pooling.kind": "average"})
    assert not entries(store)
