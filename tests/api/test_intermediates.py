import shutil

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image

import softbow
from tests.commands import no_workers, read_rows
from tests.runs import BASE

CONFIG = BASE | {
    "dataset": {"splits": {"kind": "per_class", "train": 4, "repeats": 2}},
    "coding": {"sigma": "auto"},
    "pooling": {"pyramid": [1]},
    "sweep": {"coding.neighbors": [2, 3]},
}


@pytest.fixture(autouse=True)
def in_this_process():
    with no_workers():
        yield


@pytest.mark.parametrize("kept", [True, False], ids=["stored", "dropped"])
def test_each_intermediate_leads_to_the_next(images, store, tmp_path, kept):
    tables = softbow.run(CONFIG, data=images, store=store, out=tmp_path / "out")
    if not kept:
        shutil.rmtree(store)
    found = softbow.Intermediates(tables if kept else tmp_path / "out", "coding.neighbors=3", 1)
    assert found.sigma == pytest.approx(tables.results["sigma"].iloc[-1])
    sigmas, errors = found.sigma_curve
    assert sigmas[errors.mean(axis=0).argmin()] == pytest.approx(found.sigma, rel=0.4)
    rows = read_rows(tmp_path / "out/splits.csv")
    tested = [row["path"] for row in rows if (row["split"], row["part"]) == ("1", "test")]
    assert [found.paths[row] for row in found.test] == tested

    values, xy = found.descriptors(found.paths[3])
    expected = softbow.dense_sift(np.asarray(Image.open(images / found.paths[3])))
    assert_allclose(values, expected[0], atol=1 / 1024)  # They are stored as bytes.
    assert_allclose(xy, expected[1])
    codes = softbow.soft_assign(values, found.words, sigma=found.sigma, neighbors=3).toarray()
    assert_allclose(found.codes(found.paths[3]), codes, atol=1e-4)
    signatures, pooled = found.signatures.compute(), codes.max(axis=0)
    assert_allclose(signatures[3], pooled / np.linalg.norm(pooled), atol=1e-4)
    assert_allclose(found.kernel(), signatures @ signatures.T, atol=1e-5)


def test_what_does_not_name_one_part_of_the_run_is_refused(own_images, store):
    tables = softbow.run(CONFIG, data=own_images, store=store)
    with pytest.raises(softbow.InputError, match="arm: there are 2"):
        softbow.Intermediates(tables)
    with pytest.raises(softbow.InputError, match="split is 2, but the arm has 2 splits"):
        softbow.Intermediates(tables, "coding.neighbors=2", 2)
    next(own_images.glob("*/*")).unlink()
    with pytest.raises(softbow.InputError, match="has changed since the run"):
        softbow.Intermediates(tables, "coding.neighbors=2")


def test_arrays_that_are_drawn_by_stem_are_paired_with_their_images(images, store, tmp_path):
    for path in images.glob("*/*"):
        (folder := tmp_path / "arrays" / path.parent.name).mkdir(parents=True, exist_ok=True)
        np.save(folder / path.stem, softbow.dense_sift(np.asarray(Image.open(path)))[0])
    sweep = {"dataset.path": [str(images), str(tmp_path / "arrays")]}
    for by, comparisons in ("name", 0), ("stem", 1):
        config, overrides = CONFIG | {"sweep": sweep}, {"dataset.splits.by": by}
        softbow.run(config, overrides=overrides, store=store, out=tmp_path / by)
        assert len(read_rows(tmp_path / by / "comparisons.csv")) == comparisons
