"""Write the tests' shards again, each with its format's own tool.

    pip install datasets webdataset
    python -m scripts.make_shards

It also needs GNU tar and Info-ZIP's zip. All hold the images of the `images` fixture.
"""

import random
import shutil
import subprocess
import tempfile
from pathlib import Path

import datasets
import webdataset

from tests.drawing import write_dataset

OUT = Path("tests/datasets/shards").absolute()


def main(folder):
    files = sorted(write_dataset(folder, per_class=6, side=48).glob("*/*.png"))
    random.Random(0).shuffle(files)
    names = [str(file.relative_to(folder)) for file in files]
    labels = [int(file.parent.name[-1]) for file in files]
    patients = [f"patient{file.parent.name[-1]}-{int(file.stem) // 2}" for file in files]
    shutil.rmtree(OUT, ignore_errors=True)
    for name in "webdataset", "parquet/data":
        (OUT / name).mkdir(parents=True)

    owner = "--owner=0", "--group=0", "--mtime=2020-01-01"
    subprocess.run(["tar", *owner, "-cf", OUT / "images.tar", "."], cwd=folder, check=True)
    subprocess.run(["zip", "-qr", OUT / "images.zip", "."], cwd=folder, check=True)

    pattern = str(OUT / "webdataset/shard-%03d.tar")
    with webdataset.ShardWriter(pattern, maxcount=6, verbose=0, mtime=0) as writer:
        for file, name, label, patient in zip(files, names, labels, patients, strict=True):
            sample = {"png": file.read_bytes(), "cls": label, "txt": f"A drawing, {name}."}
            fields = {"name": f"class{label}", "patient": patient}
            writer.write({"__key__": name.removesuffix(".png"), **sample, "json": fields})

    images = [{"bytes": f.read_bytes(), "path": n} for f, n in zip(files, names, strict=True)]
    classes = datasets.ClassLabel(names=["class0", "class1", "class2"])
    features = {"image": datasets.Image(), "label": classes, "patient": datasets.Value("string")}
    columns = {"image": images, "label": labels, "patient": patients}
    table = datasets.Dataset.from_dict(columns, datasets.Features(features))
    for part, is_test in ("train", False), ("test", True):
        rows = [n for n, file in enumerate(files) if (int(file.stem) >= 4) == is_test]
        table.select(rows).to_parquet(OUT / f"parquet/data/{part}-00000-of-00001.parquet", 4)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
