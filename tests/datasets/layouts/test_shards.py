"""Archives, WebDataset, Parquet and Zarr. `scripts/make_shards.py` wrote those in `shards`."""

import gzip
import io
import json
import os
import re
import shutil
import subprocess
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zarr
from PIL import Image

from softbow import load
from softbow.core.errors import InputError
from softbow.datasets.layouts.auto import Auto
from softbow.datasets.readers.shards import members, tar
from softbow.runtime.cluster.target import Target
from softbow.stages.extract import cut
from tests.commands import fitted_on, read_rows, refusal, saved, softbow
from tests.drawing import write_dataset
from tests.runs import computed, entries, run

SHARDS = Path(__file__).parents[1] / "shards"
LOOSE = re.compile(r"class\d/\d\d\.png")
FOLDS = {"dataset.splits": {"kind": "kfold", "folds": 3}}


@pytest.fixture(scope="module")
def packed(images, tmp_path_factory):
    """The `images` fixture in every form, by a name."""
    folder = shutil.copytree(SHARDS, tmp_path_factory.mktemp("packed") / "packed")
    files = sorted(images.glob("*/*.png"))[::-1]
    names = [str(file.relative_to(images)) for file in files]
    attributes = {"labels": [name[:6] for name in names], "names": names}
    group = zarr.create_group(folder / "images.zarr", attributes=attributes)
    pixels = np.array([Image.open(file) for file in files])
    group.create_array("images", data=pixels, chunks=(5, 32, 20))
    for label in range(3):
        (folder / "by-class").mkdir(exist_ok=True)
        shutil.make_archive(folder / f"by-class/class{label}", "zip", images / f"class{label}")
    return folder


@pytest.fixture(scope="module")
def model(images, tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    return saved(fitted_on(images, folder), folder / "model")


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def shards():
    return Path(shutil.copytree(SHARDS / "webdataset", "shards")).absolute()


@pytest.fixture
def png(images):
    return (images / "class0/00.png").read_bytes()


def write_tar(path, contents, **options):
    with tarfile.open(path, "w", **options) as archive:
        for name, content in contents.items() if isinstance(contents, dict) else contents:
            header = tarfile.TarInfo(name)
            header.size = len(content)
            archive.addfile(header, io.BytesIO(content))
    return str(Path(path).absolute())


def listed(path, **keys):
    return Auto(path=os.path.abspath(path), **keys).listing()


def faults(listing):
    """Why each item that cannot be read cannot."""
    found = {}
    for item in listing.items:
        try:
            listing.reader.read(item)
        except InputError as error:
            found[item.name] = str(error)
    return found


def by_image(outcome):
    [arm] = outcome.arms
    return {
        LOOSE.search(arm.dataset.items[index].loose_name)[0]: (number, values)
        for number, split in enumerate(arm.splits)
        for index, values in zip(split.decisions.items, split.decisions.read(), strict=True)
    }


FORMS = ["images.tar", "images.zip", "by-class", "webdataset", "parquet", "images.zarr"]
PATTERNS = ["webdataset/shard-{000..002}.tar", "web*/*.tar", "parquet/**/*.parquet"]


@pytest.mark.parametrize("form", FORMS)
def test_training_gives_the_same_folds_words_and_decisions_however_the_images_are_packed(
    form, images, packed, tmp_path
):
    keys = FOLDS | {"transform.pca": 8, "coding.sigma": "auto", "classifier": "kda"}
    expected = by_image(run(images, tmp_path / "one", keys))
    found = by_image(run(packed / form, tmp_path / "other", keys))
    assert found.keys() == expected.keys()
    for name, (fold, values) in expected.items():
        assert found[name][0] == fold
        assert found[name][1] == pytest.approx(values, abs=1e-4)
    words = [
        [e.summary().content for e in entries(tmp_path / s, "learn")] for s in ("one", "other")
    ]
    assert sorted(words[0]) == sorted(words[1])


@pytest.mark.parametrize("form", FORMS + PATTERNS)
def test_a_model_decides_alike_and_each_name_leads_back_to_its_image(form, images, packed, model):
    assert softbow("predict", model, images, "--out", "loose.csv").status == 0
    assert softbow("predict", model, f"{packed}/{form}").status == 0
    expected = {LOOSE.search(row["path"])[0]: row["score"] for row in read_rows("loose.csv")}
    rows = read_rows("predictions.csv")
    names = (LOOSE.search(row["path"].replace(".zip/", "/"))[0] for row in rows)
    assert dict(zip(names, (row["score"] for row in rows), strict=True)) == expected
    assert softbow("predict", model, "predictions.csv", rows[3]["path"], "--out=again.csv")[0] == 0
    again = [(row["path"], row["score"]) for row in read_rows("again.csv")]
    assert again == [(row["path"], row["score"]) for row in [*rows, rows[3]]]
    assert load(model).predict([rows[3]["path"]]).tolist() == [rows[3]["label"]]


@pytest.mark.parametrize("form", ["images.zip", "webdataset", "parquet", "images.zarr"])
def test_every_command_takes_shards_and_shows_their_pictures(form, packed, images):
    data, query = packed / form, images / "class1/03.png"
    settings = "--config=presets/fast", "--set=codebook.size=8", "--set=codebook.fit_on=all"
    for command in [
        ("train", data, "--out=model", *settings),
        ("evaluate", "model", data),
        ("explain", "model", data, "--out=why"),
        ("encode", "model", data, "--out=all.zarr"),
        ("search", "model", "all.zarr", query, "--out=stored.csv"),
        ("search", "model", data, query),
        ("predict", "model", data, "--tile=32", "--map=maps"),
    ]:
        ended = softbow(*command)
        assert ended.status == 0, ended
        assert not re.search("not at hand|has gone|has changed|no pictures", ended.err)
    assert read_rows("matches.csv") == read_rows("stored.csv")
    assert read_rows("matches.csv")[0]["path"].endswith("class1/03.png")
    for page, least in ("matches.html", 6), ("stored.html", 6), ("why/report.html", 18 * 7):
        assert Path(page).read_text().count('src="data:image') >= least
    assert len(read_rows("predictions.csv")) == 18 * 4


def test_a_webdataset_has_its_label_in_cls_txt_or_json(shards, png):
    assert listed(shards).classes == ["0", "1", "2"]
    listing = listed(shards, label_column="name", group_column="patient")
    assert listing.items[0][:4] == (
        "shard-000.tar/class1/05.png",
        str(shards / "shard-000.tar"),
        ("class1",),
        "patient1-2",
    )
    assert not any("no effect" in note for note in listing.notes)
    with pytest.raises(InputError, match=r'label_column: .* has no "nam"\. Did you mean "name"'):
        listed(shards, label_column="nam")
    for ending, text in ("txt", "{}\n"), ("json", '{{"label": "{}"}}'), ("json", '"{}"'):
        samples = {f"{n}.png": png for n in range(4)}
        samples |= {f"{n}.{ending}": text.format("ab"[n % 2]).encode() for n in range(4)}
        labels = [item.labels for item in listed(write_tar("a.tar", samples)).items]
        assert labels == [("a",), ("b",), ("a",), ("b",)], text


def test_captions_and_numbered_shards_are_no_classes(png):
    for number in range(2):
        samples = {f"{number}{n}.png": png for n in range(3)}
        write_tar(f"{number:05}.tar", samples)
    assert listed(".").classes == []
    samples = {f"{label}/{n}.png": png for label in "ab" for n in range(2)}
    samples |= {name[:-3] + "txt": f"a photo of {name}".encode() for name in samples}
    assert listed(write_tar("captions.tar", samples)).classes == ["a", "b"]


@pytest.mark.parametrize(("ending", "text"), [("txt", "CC{}"), ("json", '{{"category": "{}"}}')])
def test_texts_beside_the_images_do_not_overrule_class_folders(ending, text, png):
    samples = {f"{label}/{n}.png": png for label in "abc" for n in range(4)}
    texts = {name[:-3] + ending: text.format(n % 2).encode() for n, name in enumerate(samples)}
    listing = listed(write_tar("a.tar", samples | texts))
    assert listing.classes == ["a", "b", "c"]
    assert "The folders give the labels, unless dataset.label_column=" in listing.notes[0]


def test_archives_are_classes_though_they_have_captions_or_train_in_their_names(png):
    for label in "car", "freight_train", "passenger_train":
        write_tar(f"{label}.tar", {f"{label}.png": png, f"{label}.txt": label.encode()})
    assert listed(".").classes == ["car", "freight_train", "passenger_train"]


def test_predict_says_which_shards_it_leaves_out(own_images, model, png):
    inner = write_tar(own_images / "a.tar", {"1.png": png})
    assert "shards are not read: 1, such as a.tar" in softbow("predict", model, own_images).err
    outer = write_tar("b.tar", {"2.png": png, "a.tar": Path(inner).read_bytes()})
    assert "inside an archive are not read: 1" in softbow("predict", model, outer).err


def test_a_compressed_tar_beside_its_plain_copy_is_passed_over(png):
    write_tar("a.tar", {"1.png": png})
    Path("a.tar.gz").touch()
    assert listed(".").passed_over == {".gz": 1}
    with pytest.raises(InputError, match="its braces do not pair up"):
        listed("{a,b.tar")


def test_what_a_webdataset_loses_is_said(png):
    samples = {"0.seg.png": png, "0.jpg": png, "0.cls": b"a", "1.cls": b"b", "2.png": png}
    listing = listed(write_tar("a.tar", samples | {"2.json": b"{not JSON"}))
    assert [(item.name, item.labels) for item in listing.items] == [
        ("0.jpg", ("a",)),
        ("2.png", None),
    ]
    notes = "\n".join(listing.notes)
    assert "a.tar/0.jpg and not a.tar/0.seg.png" in notes
    assert "no image are left out: 1, such as 1 in a.tar" in notes
    assert "no label: 1, such as a.tar/2.png" in notes
    assert listed("a.tar", exclude="*.jpg").names == ["0.seg.png", "2.png"]


def test_parquet_has_class_names_groups_and_a_split_from_its_files_names():
    listing = listed(SHARDS / "parquet", group_column="patient")
    assert listing.classes == ["class0", "class1", "class2"]
    assert [len(part) for part in vars(listing.given[0]).values()] == [12, 0, 6]
    assert re.fullmatch(r"data/test-00000-of-00001.parquet#0/class\d/0[45].png", listing.names[0])
    assert len({item.group for item in listing.items}) == 9
    assert "dataset.group_column=patient" in "".join(listed(SHARDS / "parquet").notes)


@pytest.mark.parametrize(
    ("folders", "is_said"), [(("full", "cropped"), True), (("data/train", "data/test"), False)]
)
def test_merging_the_configs_of_a_dataset_is_said(folders, is_said, png):
    for folder in folders:
        os.makedirs(folder)
        write_parquet(f"{folder}/0.parquet", png, label=["a", "b"])
    assert ("cropped and full are taken as one set" in "".join(listed(".").notes)) == is_said
    assert ("configs" in "".join(listed(".").notes)) == is_said


def test_parquet_from_other_writers(png):
    features = {"kind": {"_type": "ClassLabel", "names": ["a", "b"]}}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    columns = {"photo": [png, png, png, None], "kind": [1, 0, -1, 0], "vector": [[0.5]] * 4}
    pq.write_table(pa.table(columns, metadata=metadata), "a.parquet")
    listing = listed("a.parquet")
    assert [item.labels for item in listing.items] == [("b",), ("a",), None, ("a",)]
    assert faults(listing) == {"a.parquet#3": "its row has no image's bytes"}

    columns = {
        "x": [png] * 2,
        "y": [b"no"] * 2,
        "labels": [["a", "b"], []],
        "p": [1, 0],
        "q": [1, 1],
    }
    pq.write_table(pa.table(columns), "a.parquet")
    with pytest.raises(InputError, match=r"images in x and y\. Choose with dataset\.path_column"):
        listed("a.parquet")
    assert [i.labels for i in listed("a.parquet", path_column="x").items] == [("a", "b"), ()]
    flagged = listed("a.parquet", path_column="x", label_column=["p", "q"])
    assert ([i.labels for i in flagged.items], faults(flagged)) == ([("p", "q"), ("q",)], {})


def test_archives_named_for_the_parts_of_a_split(images):
    for part in "train", "test":
        shutil.make_archive(f"data/{part}", "tar", images)
    listing = listed("data")
    assert (len(listing.classes), len(listing.given[0].test)) == (3, 18)
    assert listing.names[0].startswith("test.tar/class")


def test_a_folder_with_loose_images_passes_over_its_archives(own_images):
    shutil.copy(SHARDS / "images.zip", own_images)
    assert (len((listing := listed(own_images)).items), listing.passed_over) == (18, {".zip": 1})


def test_tar_links_long_names_and_repeats_as_gnu_tar_and_git_write_them(png, images):
    Path("a").mkdir()
    Path(long := f"a/{'é' * 100}.png").write_bytes(png)
    os.link(long, "a/hard.png")
    os.symlink("hard.png", "a/soft.png")
    os.symlink("/etc/passwd", "a/out.png")
    Path("a/._hard.png").write_bytes(b"macOS")
    names = long, "a/hard.png", "a/soft.png", "a/out.png", "a/._hard.png"
    for form in "gnu", "pax":
        subprocess.run(["tar", f"--format={form}", "-b", "64", "-cf", "a.tar", *names], check=True)
        assert (listing := listed("a.tar")).names == list(names[:4])
        assert [*faults(listing)] == ["a/out.png"]
    other = (images / "class1/00.png").read_bytes()
    write_tar("b.tar", [("a/1.png", png), ("a/1.png", other)], pax_headers={"comment": "a commit"})
    write_tar("c.tar", {"a/2.png": png})
    Path("both.tar").write_bytes(Path("b.tar").read_bytes() + Path("c.tar").read_bytes())
    assert (listing := listed("both.tar")).names == ["a/1.png", "a/2.png"]
    assert listing.reader.open(listing.items[0]).read() == other
    assert "the last is used: 1" in listing.notes[0]


def test_no_member_is_written_to_its_own_path(png, model, tmp_path):
    names = ["../../up.png", f"{tmp_path}/absolute.png"]
    write_tar("a.tar", dict.fromkeys(names, png))
    with zipfile.ZipFile("a.zip", "w") as archive:
        archive.writestr(names[0], png)
    assert softbow("explain", model, "a.tar", "a.zip", "--out=why").status == 0
    assert len(read_rows("why/heat.csv")) == 3
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.tar", "a.zip", "why"]
    assert not (tmp_path / names[0]).exists()


def test_a_tar_that_is_cut_anywhere_is_named_and_gives_only_whole_images(shards, rng):
    whole = (shards / "shard-001.tar").read_bytes()
    last = tarfile.open(shards / "shard-001.tar").getmembers()[-1]  # noqa: SIM115
    for length in [0, 512, last.offset, last.offset + 1024, *rng.integers(0, last.offset, 30)]:
        (shards / "shard-001.tar").write_bytes(whole[:length])
        listing = listed(shards)
        readable = len(listing.items) - len(faults(listing)) - 12
        assert f"shard-001.tar: it is cut short. {readable} item" in listing.notes[0], length
        if readable < 6:
            assert f"about {6 - readable} lost" in listing.notes[0]


@pytest.mark.parametrize("filler", [b"\0", b"\xff"])
def test_a_tar_is_read_beyond_damaged_headers(shards, filler):
    content = bytearray((path := shards / "shard-001.tar").read_bytes())
    headers = tarfile.open(path).getmembers()  # noqa: SIM115
    content[headers[4].offset : headers[12].offset] = filler * (
        headers[12].offset - headers[4].offset
    )
    path.write_bytes(content)
    assert (
        "shard-001.tar: it is damaged. 4 items can be read from it, and about "
        in listed(shards).notes[0]
    )


def test_a_damaged_shard_reaches_the_terminal_and_skipped_csv(packed, model):
    shutil.copytree(packed / "parquet", "data")
    os.truncate(next(Path("data").rglob("test-*")), 9000)
    ended = softbow("predict", model, "data")
    assert re.search(r"test-.*: it is cut short.* about 12 lost", ended.err)
    assert read_rows("predictions.csv")[-1]["flag"] == "unreadable"
    train = "train", "data", "--config=presets/fast"
    assert softbow(*train).status == 0
    assert read_rows("softbow-model/skipped.csv")[0]["path"].startswith("data/test-")
    assert softbow(*train, "--set=dataset.on_error=fail").status == 2


def test_a_flipped_bit_in_a_zip_or_a_damaged_row_group_costs_only_its_items():
    content = bytearray((SHARDS / "images.zip").read_bytes())
    content[len(content) // 2] ^= 1
    Path("a.zip").write_bytes(content)
    assert [*faults(listed("a.zip")).values()] == ["damaged in its archive"]
    content = bytearray((path := next(SHARDS.rglob("train-*"))).read_bytes())
    chunk = pq.read_metadata(path).row_group(1).column(0)
    start = chunk.dictionary_page_offset or chunk.data_page_offset
    content[start : start + 40] = b"\xff" * 40
    Path("a.parquet").write_bytes(content)
    assert [*faults(listed("a.parquet")).values()] == ["its row group is damaged"] * 4


def test_a_member_that_is_too_large_is_not_read(png, monkeypatch):
    with zipfile.ZipFile("a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a/bomb.png", png + bytes(2**22))
    write_tar("a.tar", {"a/large.png": png + bytes(2**22)})
    for name in "a.zip", "a.tar":
        assert faults(listed(name)) == {}
        with monkeypatch.context() as patch:
            listing = listed(name, max_pixels=2**21)
            patch.setattr(members.FORMATS[name[2:]], "read", None)
            assert "Raise dataset.max_pixels" in str(faults(listing))


def test_a_zip_member_is_inflated_no_further_than_its_directory_says(png):
    with zipfile.ZipFile("a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a/bomb.png", png + bytes(2**22))
        archive.infolist()[0].file_size = len(png)
    assert faults(listed("a.zip")) == {"a/bomb.png": "damaged in its archive"}


def test_a_compressed_tar_is_refused_with_a_command_that_works(model):
    for name in "my data.tgz", "b.tar":
        Path(name).write_bytes(gzip.compress((SHARDS / "images.tar").read_bytes()))
        command = refusal("predict", model, name).partition("Repack it: ")[2]
        subprocess.run(command, shell=True, check=True)
    assert len(listed("my data.tar").items) == len(listed("b-plain.tar").items) == 18


def test_a_missing_shard_or_extra_is_named(shards, monkeypatch):
    with pytest.raises(InputError, match=r"shard-003\.tar does not exist"):
        listed(shards / "shard-{000..003}.tar")
    monkeypatch.setattr("softbow.core.buckets.find_spec", lambda name: None)
    for data in SHARDS / "parquet", "s3://bucket/x":
        assert 'pip install ".[cloud]"' in refusal("train", data)


def test_shards_are_indexed_once_and_a_changed_one_redoes_only_its_items(
    shards, store, monkeypatch
):
    indexed, index = [], tar.index
    monkeypatch.setattr(tar, "index", lambda shard: indexed.append(shard.path) or index(shard))
    assert computed(run(shards, store))["extract"] == 3
    assert (computed(run(shards, store)), len(indexed)) == ({}, 3)
    os.utime(shards / "shard-001.tar", (0, 0))
    assert computed(run(shards, store)) == {"extract": 1}
    assert indexed[3:] == [str(shards / "shard-001.tar")]
    for chunk in store.glob("extract/*/index/c.0"):
        chunk.write_bytes(b"spoiled")
    assert (computed(run(shards, store)), len(indexed)) == ({}, 7)


def test_workers_index_as_the_driver_does(shards, tmp_path, monkeypatch):
    expected = by_image(run(shards, tmp_path / "one"))
    monkeypatch.setattr("softbow.planning.indexing.DRIVER_BYTES", 0)
    monkeypatch.setattr(tar, "index", None)
    found = by_image(run(shards, tmp_path / "other", target=Target(workers=2)))
    np.testing.assert_equal(found, expected)


def test_a_dry_run_on_shards_writes_nothing(shards):
    assert softbow("train", shards, "--dry-run", "--store=store").status == 0
    assert not Path("store").exists()


def test_a_shard_that_changes_after_it_was_listed_is_not_misread(shards):
    listing = listed(shards)
    shutil.copy(shards / "shard-001.tar", shards / "shard-000.tar")
    with pytest.raises(OSError, match="changed after the run had listed it"):
        listing.reader.read(listing.items[0])


def test_blocks_end_with_shards_and_row_groups():
    listing = listed(SHARDS / "parquet")
    shares = np.full(18, 0.5)
    blocks = cut(listing.names, shares, *members.block_ends(listing.items, shares))
    assert [len(block) for block in blocks] == [4, 2, 4, 4, 4]


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_zarr_images_in_color_with_any_chunks_equal_their_files(zarr_format):
    loose = listed(write_dataset("photos", per_class=2, side=40, color=True))
    pixels = np.array([Image.open(item.path) for item in loose.items])
    for chunks in (1, 40, 40, 3), (6, 7, 7, 1), (4, 40, 40, 3):
        group = zarr.create_group("a.zarr", zarr_format=zarr_format, overwrite=True)
        group.create_array("images", data=pixels, chunks=chunks)
        group.create_array("labels", data=np.arange(6) // 2)
        listing = listed("a.zarr")
        assert (listing.names[5], listing.items[5].labels) == ("a.zarr#5", ("2",))
        for one, other in zip(listing.items, loose.items, strict=True):
            np.testing.assert_equal(listing.reader.read(one)[0], loose.reader.read(other)[0])


def test_a_table_may_name_members_and_boxes_in_them(images):
    shutil.copy(SHARDS / "images.zip", ".")
    rows = [f"class{n}/00.png,{n},4 4 40 30" for n in range(3)]
    Path("t.csv").write_text("\n".join(["path,label,box", *rows]))
    inside, loose = (listed("t.csv", root=os.path.abspath(root)) for root in ("images.zip", images))
    assert [inside.reader.read(i)[1] for i in inside.items] == [
        loose.reader.read(i)[1] for i in loose.items
    ]


def test_descriptors_in_an_archive(rng):
    np.save(file := io.BytesIO(), values := rng.random((5, 8), np.float32))
    listing = listed(write_tar("a.tar", {"a/1.npy": file.getvalue(), "b/1.npy": file.getvalue()}))
    np.testing.assert_equal(listing.reader.read(listing.items[1])[0].values, values)


def said(listing):
    return "\n".join(listing.notes)


def write_parquet(path, png, class_names=None, **columns):
    features = {h: {"_type": "ClassLabel", "names": n} for h, n in (class_names or {}).items()}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    images = {"image": [png] * len(next(iter(columns.values())))}
    pq.write_table(pa.table(images | columns, metadata=metadata), path)


@pytest.mark.parametrize(
    "inner", [["images/1.png", "images/2.png"], ["1.png", "2.png", "old/3.png"]]
)
def test_an_archive_is_a_class_despite_a_wrapper_or_a_stray_folder(inner, png):
    for label in "bus", "train", "test_tube":
        write_tar(f"{label}.tar", dict.fromkeys(inner, png))
    assert (listing := listed(".")).classes == ["bus", "test_tube", "train"]
    assert listing.labelled.all()


def test_archives_whose_names_give_no_class_are_named_with_the_remedy(png):
    for label in "coast", "forest":
        write_tar(f"{label}.tar", {"day/1.png": png, "night/1.png": png})
    assert "the folders inside an archive such as coast.tar" in said(listed("."))
    for label in "coast", "forest":
        os.renames(f"{label}.tar", f"{label}/{label}.tar")
    assert listed(".").classes == ["coast", "forest"]


@pytest.mark.parametrize(
    ("names", "absent"),
    [
        (["a-000", "a-001", "a-003"], "1, such as a-002.tar"),
        (["a-00001-of-00004"], "3, such as a-00000-of-00004.tar"),
        (["a-001-of-003", "a-003-of-003"], "1, such as a-002-of-003.tar"),
        (["train-000", "train-001", "test-004", "test-005"], None),
        (["n02110063", "n02110185"], None),
    ],
)
def test_a_missing_shard_is_named(names, absent, png):
    for name in names:
        write_tar(f"{name}.tar", {f"{name}.png": png})
    gaps = [note for note in listed(".").losses if "missing" in note]
    assert [note.split(": ")[1] for note in gaps] == [f"{absent}."] * bool(absent)
    assert listed(".").classes == names * names[0].startswith("n0")


def test_a_split_in_the_samples_folders_is_kept_and_one_that_is_not_read_is_said(png):
    keys = [f"{part}/{n}" for part in ("train", "test") for n in range(2)]
    samples = {f"{key}.png": png for key in keys} | {f"{k}.cls": k[-1].encode() for k in keys}
    assert listed(write_tar("a.tar", samples)).given[0].test.tolist() == [2, 3]
    fields = {f"{c}/1.png": png for c in "ab"} | {f"{c}/1.json": b'{"split": "test"}' for c in "ab"}
    assert "fields are not used: split" in said(listed(write_tar("a.tar", fields)))
    for name in "train", "holdout":
        write_parquet(f"{name}.parquet", png, label=["a", "b"])
    assert "train.parquet and holdout.parquet are taken as one set" in said(listed("*.parquet"))


def test_the_column_of_the_labels_is_named_and_is_never_that_of_the_split(png):
    names = {"split": ["train", "test"], "kind": ["a", "b"]}
    write_parquet("a.parquet", png, names, split=[0, 0, 1], kind=[0, 1, 2], subset=["web"] * 3)
    assert (listing := listed("a.parquet")).classes == ["2", "a", "b"]
    assert 'The labels are in "kind"' in said(listing)
    assert '"2" is a class of its own, as in a.parquet#2' in said(listing)
    write_parquet("a.parquet", png, label=[[1, 0, 0], [0, 0, 1]], subset=["web", "scans"])
    assert [item.labels for item in listed("a.parquet").items] == [("0",), ("2",)]


@pytest.mark.parametrize(
    "members",
    [
        {"{}.input.png": None, "{}.output.cls": "{}"},
        {"{}.png": None, "{}.meta.json": '{{"label": "{}"}}'},
        {"{}.png": None, "{}.cls": "{}", "{}.json": '{{"cls": "box"}}'},
        {"data/{}.png": None, "data/{}.txt": "{}"},
    ],
)
def test_members_with_one_key_are_one_sample(members, png):
    samples = {
        name.format(n): text.format("ab"[n % 2]).encode() if text else png
        for n in range(4)
        for name, text in members.items()
    }
    assert [item.labels for item in listed(write_tar("a.tar", samples)).items] == [
        ("a",),
        ("b",),
    ] * 2


def test_texts_and_tables_that_are_not_read_are_named(png):
    samples = {"images/1.png": png, "images/1.json": b"{", "labels.csv": b""}
    notes = said(listed(write_tar("a.tar", samples)))
    assert "give no labels: 1, such as images/1.json" in notes
    assert "with paths such as a.tar/images/1.png" in notes
