import numpy as np
import pytest
import zarr
from numpy.testing import assert_array_equal

from softbow.core.errors import InputError
from softbow.core.items import Item
from softbow.datasets.layouts.auto import Auto
from softbow.datasets.readers.reader import Reader
from softbow.datasets.sources import find_items

READER = Reader(arrays=True)


def read_all(path):
    listing = Auto(path=str(path)).listing()
    return listing, [listing.reader.read(item)[0] for item in listing.items]


def test_folders_and_tables_of_arrays_are_recognized(tmp_path, rng):
    grid, bag = rng.random((2, 4, 5)).astype(np.float16), rng.random((3, 5))
    for label in "ab":
        (tmp_path / label).mkdir()
    np.save(tmp_path / "a/1.npy", grid)
    np.savez(tmp_path / "a/2.npz", descriptors=bag, positions=[[5, 5]] * 3, extent=[10, 20])
    zarr.create_array(tmp_path / "b/3.zarr", data=bag)
    (tmp_path / "t.csv").write_text("path,label\na/1.npy,a\na/2.npz,a\nb/3.zarr,b\n")
    for path in (tmp_path, tmp_path / "t.csv"):
        listing, (first, second, third) = read_all(path)
        assert listing.classes == ["a", "b"]
        assert_array_equal(first.values, grid.reshape(8, 5), strict=True)
        assert first.positions()[[1, 4]].tolist() == [[0.375, 0.25], [0.125, 0.75]]
        assert second.positions().tolist() == [[0.5, 0.25]] * 3
        assert_array_equal(third.values, np.float32(bag), strict=True)
        assert third.frames is None
        assert first.extent == (4, 2)
    assert_array_equal(READER.convert(grid).frames, first.frames)


def test_rows_of_a_zarr_array_are_items_and_a_rewritten_chunk_changes_the_stamp(tmp_path, rng):
    values, path = rng.random((3, 2, 2, 4), np.float32), tmp_path / "x.zarr"
    array = zarr.create_array(path, data=values, chunks=(1, 2, 2, 4))
    array.attrs["labels"] = ["b", None, 7]
    listing, found = read_all(path)
    assert [item.labels for item in listing.items] == [("b",), None, ("7",)]
    assert_array_equal([each.values for each in found], values.reshape(3, 4, 4))
    assert find_items([str(path)], READER).items[2].name == f"{path}#2"
    array[1] = 5
    assert read_all(path)[0].stamps[1] != listing.stamps[1]

    (tmp_path / "t.csv").write_text("path,row,label\nx.zarr,2,a\n")
    assert_array_equal(read_all(tmp_path / "t.csv")[1][0].values, found[2].values)
    (path / "c/0/0/0/0").write_bytes(b"damaged")
    with pytest.raises(InputError, match="damaged"):
        READER.read(listing.items[0])


def test_a_ragged_zarr_group_is_cut_at_its_offsets(tmp_path, rng):
    values, positions = rng.random((7, 4), np.float32), rng.random((7, 2), np.float32)
    group = zarr.create_group(tmp_path / "x", attributes={"splits": ["train", "train", "test"]})
    group["values"], group["positions"] = values, positions
    group["offsets"], group["labels"] = np.array([0, 2, 2, 7]), np.array([0, 1, 0])
    listing, found = read_all(tmp_path / "x")
    assert [len(each.values) for each in found] == [2, 0, 5]
    assert_array_equal(found[2].values, values[2:])
    assert_array_equal(found[2].positions(), positions[2:])
    assert listing.given[0].test.tolist() == [2]
    group["offsets"][1] = 5
    with pytest.raises(InputError, match="offsets must"):
        read_all(tmp_path / "x")


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"values": [[1, np.nan]]}, "NaN"),
        ({"values": [[1e300]]}, "infinity"),
        ({"values": [1, 2]}, r"not \(2,\)"),
        ({"values": np.array([[{}]])}, "file of numbers"),
        ({"a": [[1]], "b": [[1]]}, "found: a, b"),
        ({"values": [[1]], "positions": [[1, 2], [3, 4]]}, "positions shaped"),
        ({"values": [[1]], "positions": [[5, 2]], "extent": [4, 4]}, "outside"),
        ({"values": np.zeros((100, 100))}, "max_pixels"),
    ],
)
def test_bad_descriptors_are_refused(tmp_path, arrays, message):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(InputError, match=message):
        Reader(arrays=True, max_pixels=5000).read(Item("a", str(tmp_path / "a.npz")))


@pytest.mark.parametrize("kept", [0, 20, 200])
def test_a_truncated_array_is_refused(tmp_path, kept):
    np.save(path := tmp_path / "a.npy", np.ones((9, 9)))
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(InputError, match="not a whole"):
        READER.read(Item("a", str(path)))
