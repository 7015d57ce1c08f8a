import shutil
from pathlib import Path

import numpy as np
import pytest
import zarr
from numpy.testing import assert_allclose

from softbow import load
from tests.commands import TINY, fitted_on, read_rows, refusal, saved, softbow


def test_data_and_exports_give_the_cosines_of_centered_signatures(stripes, new):
    signatures = load(stripes).transform(new)
    signatures -= signatures.sum(axis=0) / (len(new) + 1)
    signatures /= np.linalg.norm(signatures, axis=1, keepdims=True)
    cosines = signatures @ signatures[9]
    softbow("encode", stripes, "new", "--out", "whole.zarr")
    softbow("encode", stripes, "new", "--out", "compact.zarr", "--dimensions", 16)
    assert zarr.open_group("compact.zarr")["signatures"].shape == (21, 16)
    for collection in "new", "whole.zarr", "compact.zarr":
        assert softbow("search", stripes, collection, new[9], "--top", 4).status == 0
        rows = read_rows("matches.csv")
        similarities = [float(row["similarity"]) for row in rows]
        assert_allclose(similarities, np.sort(cosines)[:-5:-1], atol=1e-4)
        assert_allclose(similarities, [cosines[new.index(row["path"])] for row in rows], atol=1e-4)
        assert Path("matches.html").read_text().count("<img") == 5


def test_an_export_of_another_model_is_refused_and_a_released_one_gets_a_note(
    stripes, new, tmp_path
):
    other = saved(fitted_on("new", tmp_path, TINY), tmp_path / "other")
    softbow("encode", other, "new")
    search = "search", stripes, "signatures.zarr", new[0]
    assert "another model" in refusal(*search)
    del zarr.open_group("signatures.zarr").attrs["model"]
    assert "does not say which model" in softbow(*search).err


def test_an_export_that_lacks_a_chunk_is_refused(stripes, new):
    softbow("encode", stripes, "new")
    Path("signatures.zarr/signatures/c.1.0").unlink()
    ended = softbow("search", stripes, "signatures.zarr", new[0])
    assert (ended.status, "signatures.zarr is damaged" in ended.err) == (2, True)


@pytest.mark.parametrize("at_hand", [True, False])
def test_explain_writes_each_map_and_shows_similar_training_images(new, tmp_path, at_hand):
    photos = shutil.copytree("new", tmp_path / "photos")
    model = saved(fitted_on(photos, tmp_path), tmp_path / "model")
    if not at_hand:
        shutil.rmtree(photos)
    ended = softbow("explain", model, *new[6:8], "--out", "out")
    assert ("not at hand" not in ended.err) == at_hand
    assert Path("out/report.html").read_text().count("<img") == 2 * (2 + 5 * at_hand)
    for path, row in zip(new[6:8], read_rows("out/heat.csv"), strict=True):
        assert_allclose(np.load(f"out/{row['heat']}"), load(model).explain(path), atol=1e-7)
