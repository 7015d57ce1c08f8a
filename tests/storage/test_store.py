"""One entry at a time."""

import json
from pathlib import Path

import numpy as np
import pytest
import zarr
from numpy.testing import assert_array_equal, assert_equal
from scipy.sparse import csr_array

from softbow.core.items import DescriptorSet
from softbow.storage.descriptor_blocks import read_block, write_block
from softbow.storage.groups import Damaged
from softbow.storage.keys import digest
from softbow.storage.signature_blocks import SignatureRows, SignatureWriter
from softbow.storage.store import MARKER, STORE_FORMAT, Store
from tests.commands import softbow
from tests.storage.damage import DAMAGES, deleted, truncated

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture
def entry(tmp_path):
    return Store(tmp_path).entry("encode", "inputs")


def test_arrays_come_back_with_their_types_and_plain_zarr_opens_them(entry, rng):
    arrays = {
        "zeros": np.zeros((2, 3), np.uint8),
        "scalar": np.array(True),
        "empty": np.zeros((0, 3), np.float32),
        "strided": rng.random((4, 4)).astype(np.float16).T,
    }
    entry.write(arrays, about="é", number=np.float32(0.5))
    assert entry.attrs() == {"about": "é", "number": 0.5}
    for name, array in arrays.items():
        assert_array_equal(entry.arrays()[name], array, strict=True)
        assert_array_equal(zarr.open_group(Path(entry), mode="r")[name][...], array, strict=True)


def test_the_first_writer_wins(entry):
    for value in (1, 2):
        entry.write({"words": np.full(3, value)})
    assert entry.arrays()["words"].tolist() == [1, 1, 1]
    assert list(Path(entry).parent.iterdir()) == [Path(entry)]


@pytest.mark.parametrize(
    ("file", "damage"),
    [(file, damage) for file in ("values/c.0", "zarr.json") for damage in DAMAGES]
    + [("values/zarr.json", deleted), ("values/zarr.json", truncated)],
)
def test_damage_is_never_read_as_values(entry, file, damage):
    entry.write({"values": np.arange(1, 50)}, count=49)
    damage(Path(entry) / file)
    with pytest.raises(Damaged, match=entry.key):
        entry.arrays()


def test_keys_tell_apart_what_has_the_same_bytes():
    zeros = np.zeros(4, np.int32)
    inputs = [[zeros], [zeros.reshape(2, 2)], [zeros.view(np.float32)], ["a", "b"], ["ab"]]
    assert len({digest(*parts) for parts in inputs}) == len(inputs)


def test_a_block_keeps_the_rows_of_skipped_and_empty_items(entry, rng):
    sets = [
        None
        if count is None
        else DescriptorSet(rng.integers(1, 9, (count, 4)), rng.random((count, 3)), (5, 6), 0.5)
        for count in (2, None, 0, 3)
    ]
    write_block(entry, sets, positioned=True, digests=[], skipped={1: "bad"}, about="")
    assert_equal([one and vars(one) for one in read_block(entry)], [s and vars(s) for s in sets])
    assert entry.attrs()["lively"] == [2, 0, 0, 3]


@pytest.mark.parametrize("width", [21, 63, 64, 1001])
def test_packed_signatures_lose_nothing(width, entry, rng):
    signatures = rng.normal(size=(4, 2, width)).astype(np.float32)
    signatures *= rng.random(signatures.shape) < np.array([0, 0.1, 0.99, 1])[:, None, None]
    writer = SignatureWriter(2)
    for signature in signatures:
        writer.add(signature)
    writer.write(entry, "")
    stored = SignatureRows([(entry, rows := np.array([3, 0, 2, 1]))], 2, width)
    for part in range(2):
        assert_array_equal(stored.read(range(part, part + 1)), signatures[rows, part])


@pytest.mark.parametrize("version", range(1, STORE_FORMAT + 1))
def test_a_store_of_each_format_opens_whole(version):
    store = FIXTURES / f"store-{version}"
    assert json.loads((store / MARKER).read_text()) == {"format_version": version}
    count = len(list(store.glob("*/*/zarr.json")))
    assert softbow("store", "verify", "--store", store)[:2] == (
        0,
        f"{count} entries checked, 0 damaged.\n",
    )

    def only(stage):
        [path] = (store / stage).iterdir()
        return Store(store).entry(stage)._replace(key=path.name)

    assert [found.values.shape for found in read_block(only("extract"))] == [(4, 128)] * 4
    signatures = SignatureRows([(only("encode"), np.arange(4))], 1, 4).read()
    assert np.linalg.norm(signatures, axis=1) == pytest.approx(1)
    assert only("learn").arrays()["words"].shape == (4, 128)
    assert only("classify").arrays()["decisions"].argmax(axis=1).tolist() == [0, 1]


@pytest.mark.parametrize("shape", [(0, 3), (4, 0), (7, 3), (5, 2**21)])
def test_a_sparse_truth_has_the_key_that_a_dense_one_had(rng, shape):
    truth = rng.random(shape) < 0.01 + 1 / (shape[1] + 1)
    assert digest(csr_array(truth)) == digest(truth)
