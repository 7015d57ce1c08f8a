"""`predict MODEL -`, as another program would use it."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import tifffile
from PIL import Image

from softbow.datasets.readers.shards import members
from tests.commands import read_rows, refusal, softbow


def started(model, *options):
    command = [sys.executable, "-m", "softbow", "predict", model, "-", *options]
    environment = {name: text for name, text in os.environ.items() if name != "PYTHONUNBUFFERED"}
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    return subprocess.Popen(command, **pipes, bufsize=0, env=environment)


def test_each_path_is_answered_before_the_next_is_sent_and_a_closed_pipe_ends_it(stripes, new):
    with started(stripes) as process:
        assert process.stdout.readline().startswith(b"path,label,")
        for path in new[0], "missing.png", new[-1]:
            process.stdin.write(f"{path}\n".encode())
            expected = ",,,unreadable" if path == "missing.png" else path.split("/")[1]
            assert process.stdout.readline().startswith(f"{path},{expected},".encode())
        process.stdout.close()
        process.stdin.write(f"{new[1]}\n".encode())
        assert process.wait(60) == 0
        [said] = process.stderr.read().decode().splitlines()
        assert said.startswith("Skipped missing.png: ")


@pytest.mark.parametrize("options", [("--all-scores",), ("--tile=32",)])
def test_a_list_as_windows_saves_it_gives_the_rows_of_the_files(stripes, new, options):
    Path("empty.png").touch()
    paths = [new[3], shutil.copy(new[9], "=a, ü.png"), "empty.png", new[3]]
    assert softbow("predict", stripes, *paths, *options).status == 0
    typed = "\ufeff" + "\r\n\r\n".join(paths)
    assert softbow("predict", stripes, "-", "--out=a/b.csv", *options, typed=typed).status == 0
    for streamed, row in zip(read_rows("a/b.csv"), read_rows("predictions.csv"), strict=True):
        assert [*streamed] == [*row]
        for name, text in row.items():
            is_number = text and name.startswith(("score", "probability", "novelty"))
            value = float(streamed[name]) if is_number else streamed[name]
            assert value == (pytest.approx(float(text), abs=1e-4) if is_number else text)


def test_a_folder_gets_a_row_and_what_a_stream_cannot_do_is_refused(stripes, new):
    assert "\nnew,,,,unreadable" in softbow("predict", stripes, "-", typed="new\n").out
    assert "one by one" in refusal("predict", stripes, "-", "--by-group")
    assert "one by one" in refusal("predict", stripes, new[0], "-")
    assert "one path on each line" in refusal("predict", stripes, "-", typed=f"{new[0]}\0")
    Path("mine.csv").write_text("a,b\n")
    assert "would be replaced" in refusal("predict", stripes, "-", "--out=mine.csv")


def test_a_stream_that_starts_again_keeps_the_earlier_rows(stripes, new):
    said = [softbow("predict", stripes, "-", "--out=log.csv", typed=path).err for path in new[:3]]
    files = "log-1.csv", "log-2.csv", "log.csv"
    assert [row["path"] for file in files for row in read_rows(file)] == new[:3]
    assert ["are kept as log-" in text for text in said] == [False, True, True]


def test_each_image_is_named_with_what_was_dropped_of_it(stripes, new):
    for name in "a.tif", "b.tif":
        tifffile.imwrite(name, np.dstack([Image.open(new[0]).convert("L")] * 5), planarconfig=1)
    said = softbow("predict", stripes, "-", "--tile=32", typed="a.tif\nb.tif").err.splitlines()
    first, second = ([line[5:] for line in said if line.startswith(n)] for n in ("a.tif", "b.tif"))
    assert first == second == [*dict.fromkeys(first)]
    assert "band" in first[0]


def test_an_archive_is_indexed_once_for_all_its_members(stripes, new):
    with zipfile.ZipFile("a.zip", "w") as archive:
        for path in new[:3]:
            archive.write(path)
    typed = "\n".join(f"a.zip/{path}" for path in [*new[:3], "lost.png"])
    with mock.patch("softbow.api.stream.index_shard", wraps=members.index_shard) as index:
        ended = softbow("predict", stripes, "-", typed=typed)
    assert (index.call_count, ended.out.count("unreadable")) == (1, 1)
    assert "a.zip/lost.png: its archive has no such member" in ended.err


def test_labelling_an_image_imports_neither_the_planner_nor_the_compiler(stripes, new):
    command = sys.executable, "-X", "importtime", "-m", "softbow", "predict", stripes, "-"
    for _ in "compiling", "loading":
        ended = subprocess.run(command, input=new[0], capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in ended.stderr.splitlines()}
    assert "softbow.model.pipeline" in imported
    assert not imported & {"zarr", "dask", "numba.np.linalg", "softbow.planning.binding"}


def test_a_named_pipe_gets_a_row_and_is_not_waited_for(stripes, new):
    os.mkfifo("pipe.png")
    ended = softbow("predict", stripes, "-", typed=f"pipe.png\n{new[0]}\n")
    _, first, second = ended.out.splitlines()
    assert first.startswith("pipe.png,,,,unreadable")
    assert "unreadable" not in second
    assert "Skipped pipe.png: it is a pipe" in ended.err
