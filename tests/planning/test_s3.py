"""Data and stores in a bucket of a real S3 server."""

import os
import random
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import zarr
from distributed import Client, LocalCluster
from PIL import Image

from softbow.core import buckets
from softbow.core.errors import RunError
from softbow.datasets.layouts.auto import Auto
from softbow.datasets.readers.shards import zarr_images
from softbow.datasets.readers.shards.access import recently_read
from softbow.stages.learn import StoredVocabulary
from softbow.storage import objects
from softbow.storage.groups import Damaged
from softbow.storage.store import open_store
from tests import s3
from tests.commands import contents, read_rows, refusal, softbow
from tests.drawing import write_dataset
from tests.runs import computed, numbers, run

pytestmark = pytest.mark.s3

SHARDS = Path(__file__).parents[1] / "datasets/shards"
QUICK = "--config=presets/fast", "--set=codebook.size=8", "--set=codebook.fit_on=all"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    server = s3.Server(tmp_path_factory.mktemp("minio"))
    yield server
    server.stop()


@pytest.fixture(autouse=True)
def proxy(server, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    with s3.Proxy(server.address) as proxy:
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://{proxy.address}")
        buckets._bucket.cache.clear()
        zarr_images._images.cache_clear()  # An open array keeps the client of an earlier proxy.
        recently_read.cache_clear()
        yield proxy
    buckets._bucket.cache.clear()


@pytest.fixture
def prefix(tmp_path):
    return tmp_path.name


@pytest.fixture
def remote_store(prefix):
    return f"s3://bucket/{prefix}/store"


@pytest.fixture(scope="module")
def local(images, tmp_path_factory):
    """A folder with the `images` fixture in every form."""
    folder = shutil.copytree(SHARDS, tmp_path_factory.mktemp("forms") / "forms")
    shutil.copytree(images, folder / "loose [1] #ü+%20")
    shutil.copytree(images, folder / "table")
    files = sorted(images.glob("*/*"))
    rows = (f"{file.parent.name}/{file.name},{file.parent.name},2 2 46 44" for file in files)
    (folder / "table/t.csv").write_text("\n".join(["path,label,box", *rows]))
    pixels = np.array([Image.open(file) for file in files])
    for name, array in ("images", pixels), ("values", pixels.astype("f4")):
        attributes = {"labels": [file.parent.name for file in files]}
        group = zarr.create_group(folder / f"{name}.zarr", attributes=attributes)
        group.create_array(name, data=array, chunks=(4, 48, 48))
    return folder


@pytest.fixture(scope="module")
def remote(server, local):
    return server.upload(local, "forms")


FORMS = [
    *("loose [1] #ü+%20", "table/t.csv", "images.tar", "images.zip", "webdataset", "parquet"),
    *("webdataset/shard-{000..002}.tar", "*/data/*.parquet", "images.zarr", "values.zarr"),
]


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_in_a_bucket_what_it_gives_on_disk(
    form, local, remote, store, remote_store
):
    outcome = run(f"{remote}/{form}", remote_store)
    assert numbers(outcome) == numbers(run(local / form, store))
    assert form == "values.zarr" or outcome.evidence
    assert (
        computed(
            run(f"{remote}/{form}/" if form == "parquet" else f"{remote}/{form}", remote_store)
        )
        == {}
    )


@pytest.mark.parametrize("form", [FORMS[0], "table/t.csv", "webdataset", "parquet", "images.zarr"])
def test_the_commands_of_a_model_take_urls(form, remote, images, remote_store):
    data = f"{remote}/{form}"
    query = f"{remote}/images.zip/class1/03.png"
    for command in [
        ("train", data, "--out=model", *QUICK),
        ("evaluate", "model", data),
        ("explain", "model", f"{remote}/table/class0/00.png", "--out=why"),
        ("encode", "model", data, "--out=all.zarr"),
        ("search", "model", "all.zarr", query),
        ("predict", "model", data, "--tile=32", "--map=maps"),
        ("predict", "model", data),
    ]:
        ended = softbow(*command, "--store", remote_store)
        assert ended.status == 0, ended
        assert not any(text in ended.err for text in ("not at hand", "has gone", "has changed"))
    assert all(
        row["path"].startswith(data.removesuffix("t.csv")) for row in read_rows("predictions.csv")
    )
    assert Path("why/report.html").read_text().count('src="data:image') >= 7


def test_a_local_table_may_list_urls(remote, images, store):
    rows = (f"{remote}/table/{f.parent.name}/{f.name},{f.parent.name}" for f in images.glob("*/*"))
    Path("t.csv").write_text("\n".join(["path,label", *rows]))
    outcome = run("t.csv", store)
    assert (len(outcome.arms[0].dataset.items), outcome.arms[0].dataset.skipped) == (18, {})


def test_listings_of_several_pages_are_whole_though_pages_fail(server, proxy, prefix, remote_store):
    client, keys = server.client(), {f"{number:032x}" for number in range(2300)}
    names = [f"{prefix}/store/encode/{key}" for key in keys] + [f"{prefix}/a/{k}.png" for k in keys]
    list(ThreadPoolExecutor(8).map(lambda name: client.put(name, b"x"), names))
    spoiled = iter([None, "cut", None, "drop", "drop", "throttle", "throttle", "cut"])
    proxy.fault = lambda method, path: (
        next(spoiled, None) if "max-keys" not in path and "encode" in path else None
    )
    assert open_store(remote_store).keys("encode") == keys
    assert len(Auto(path=f"s3://bucket/{prefix}").listing().items) == 2300
    assert softbow("store", "prune", "--yes", "--store", remote_store).status == 2  # No marker.
    open_store(remote_store).prepare()
    assert softbow("store", "prune", "--yes", "--store", remote_store).status == 0
    assert open_store(remote_store).keys("encode") == set()


def test_an_entry_comes_back_as_it_was_and_its_first_writer_wins(remote_store, rng):
    entry = open_store(remote_store).entry("learn", 1)
    arrays = {
        "none": np.empty((0, 3), bool),
        "one": np.array(2.5),
        "large": rng.random((300, 99)).T,
    }
    assert not entry.exists()
    with pytest.raises(Damaged):
        entry.attrs()
    entry.write(arrays, text="é" * 50_000)
    entry.write({}, text="later")
    np.testing.assert_equal(entry.arrays(), arrays)
    np.testing.assert_equal(entry.arrays("one", "none"), {n: arrays[n] for n in ("one", "none")})
    assert entry.attrs() == {"text": "é" * 50_000}
    entry.discard()
    entry.discard()
    assert not entry.exists()


def test_ls_verify_resume_and_prune(server, images, clean, prefix, remote_store):
    assert numbers(run(images, remote_store)) == clean.numbers
    stored, where = server.objects(f"{prefix}/store"), ("--store", remote_store)
    assert f"{len(stored) - 1} entries" in softbow("store", "ls", *where).out
    assert softbow("store", "verify", *where).status == 0
    for stage, spoil in (
        ("encode", lambda b: b[:-9]),
        ("learn", lambda b: b[:-1] + bytes([b[-1] ^ 1])),
    ):
        key = next(key for key in stored if f"/{stage}/" in key)
        server.client().put(key, spoil(stored[key]))
    objects._starts.clear()  # As in a new process.
    StoredVocabulary.load.cache_clear()
    assert "2 damaged" in softbow("store", "verify", *where).out
    assert softbow("store", "prune", "--stage=kernel", "--stage=classify", "--yes", *where)[0] == 0
    outcome = run(images, remote_store)
    assert (numbers(outcome), "extract" in computed(outcome)) == (clean.numbers, False)
    assert server.objects(f"{prefix}/store") == stored


@pytest.mark.parametrize("form", ["images.tar", "parquet", FORMS[0], "images.zarr"])
def test_throttling_and_dropped_connections_cost_no_image(
    form, local, remote, proxy, store, remote_store
):
    chance = random.Random(0)
    proxy.fault = lambda *_: chance.choice(["throttle", "drop", "cut", *[None] * 12])
    outcome = run(f"{remote}/{form}", remote_store)
    assert outcome.arms[0].dataset.skipped == {}
    assert numbers(outcome) == numbers(run(local / form, store))


def test_a_restart_of_the_server_is_waited_for(server, remote, proxy, clean, remote_store):
    def restart_once(method, path):
        if method == "PUT" and "/extract/" in path and not restarts:
            server.stop()
            restarts.append(threading.Timer(6, server.start))
            restarts[0].start()

    restarts, proxy.fault = [], restart_once
    assert numbers(run(f"{remote}/{FORMS[0]}", remote_store)) == clean.numbers
    restarts[0].join()


def test_a_server_that_stays_away_ends_the_run_and_marks_no_image(
    remote, proxy, store, clean, monkeypatch
):
    monkeypatch.setattr(buckets, "PATIENCE", 0.2)
    monkeypatch.setattr("softbow.planning.probing.PROBES", 1)
    url = f"{remote}/table"
    proxy.fault = lambda method, path: "throttle" if "class2/05.png" in path else None
    try:
        error = run(url, store).arms[0].splits[0].error
    except RunError as raised:  # The probe may be the first to ask.
        error = str(raised)
    assert "keeps answering 503" in error
    proxy.fault = lambda *_: None
    assert numbers(run(url, store)) == clean.numbers


@pytest.mark.parametrize(
    ("url", "changes", "words"),
    [
        ("s3://no-such-bucket/x", {}, "there is no such bucket"),
        ("s3://bucket/forms", {"AWS_SECRET_ACCESS_KEY": "wrong-secret"}, "SignatureDoesNotMatch"),
        ("s3://bucket/forms", {"AWS_ACCESS_KEY_ID": "wrong-key"}, "InvalidAccessKeyId"),
        (
            "s3://bucket/forms",
            {"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""},
            "no credentials",
        ),
        ("s3://bucket/forms", {"AWS_ENDPOINT_URL": "http://127.0.0.1:9"}, "cannot be reached"),
        ("s3://wrong-key:wrong-secret@bucket/x", {}, "holds credentials"),
        ("s3://bucket/x.tar?X-Amz-Signature=wrong-secret", {}, "holds credentials"),
    ],
)
@pytest.mark.parametrize("role", ["data", "store"])
def test_a_wrong_bucket_or_key_gets_one_line(
    url, changes, words, role, images, remote, monkeypatch
):
    for name, value in changes.items():
        monkeypatch.setenv(name, value)
    line = refusal("train", *([url] if role == "data" else [images, "--store", url]))
    assert words in line
    assert not any(secret in line for secret in ("wrong-", s3.KEY, s3.SECRET))


def test_a_wrong_path_gets_one_line(remote):
    assert "s3://bucket/form does not exist" in refusal("train", "s3://bucket/form")


def test_credentials_and_the_endpoint_may_come_from_a_profile(remote, monkeypatch):
    endpoint = os.environ["AWS_ENDPOINT_URL"]
    Path("config").write_text(f"[profile lab]\nendpoint_url = {endpoint}\n")
    Path("keys").write_text(
        f"[lab]\naws_access_key_id = {s3.KEY}\naws_secret_access_key = {s3.SECRET}\n"
    )
    for name in "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_ENDPOINT_URL":
        monkeypatch.delenv(name)
    for name, value in (
        ("PROFILE", "lab"),
        ("CONFIG_FILE", "config"),
        ("SHARED_CREDENTIALS_FILE", "keys"),
    ):
        monkeypatch.setenv(f"AWS_{name}", value)
    assert buckets._aws_options()["endpoint"] == endpoint  # Before anything is asked.
    assert len(Auto(path=f"{remote}/images.zip").listing().items) == 18


@pytest.mark.parametrize("form", ["tar", "zip"])
def test_a_cold_run_transfers_a_shard_once_and_a_warm_index_needs_long_reads(
    form, server, proxy, prefix, store
):
    path = shutil.make_archive("a", form, write_dataset("photos", per_class=150, side=64))
    url, size = server.upload(path, f"{prefix}/a.{form}"), os.path.getsize(path)
    run(url, store)
    assert proxy.received(prefix) < 1.01 * size
    proxy.requests.clear()
    channels = [{"name": "a", "descriptor": {"step": 6}}, {"name": "b", "descriptor": {"step": 7}}]
    run(url, store, {"channels": channels, "dataset.copies": "ignore"})
    assert size / 2 < proxy.received(prefix) < 1.2 * size
    assert len(proxy.requests) < 450 / 4


def test_an_object_that_is_replaced_after_listing_is_not_misread(server, prefix):
    url = server.upload(SHARDS / "webdataset/shard-000.tar", f"{prefix}/a.tar")
    listing = Auto(path=url).listing()
    server.upload(SHARDS / "webdataset/shard-001.tar", f"{prefix}/a.tar")
    with pytest.raises(OSError, match="changed after the run had listed it"):
        listing.reader.read(listing.items[0])


@pytest.fixture
def far_workers(tmp_path, tmp_path_factory):
    """A scheduler, and two workers to which an empty disk hides every folder of the tests."""
    hide = f'mount -t tmpfs none {tmp_path_factory.getbasetemp()} && cd / && exec "$@"'
    with LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster:
        worker = sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address
        options = "--no-nanny", "--nthreads=1", "--host=127.0.0.1", "--no-dashboard"
        command = "unshare", "--mount", "sh", "-c", hide, "sh", *worker, *options
        with open(tmp_path / "workers.log", "w") as log:
            workers = [subprocess.Popen(command, stdout=log, stderr=log) for _ in range(2)]
        try:
            with Client(cluster, set_as_default=False) as client:
                client.wait_for_workers(2, timeout=60)
                assert not any(client.run(os.path.exists, str(tmp_path)).values())
            yield cluster.scheduler_address, workers
        finally:
            for process in workers:
                process.kill()
                process.wait()


def test_a_whole_train_on_workers_that_share_no_folder_outlives_one(
    far_workers, server, proxy, local, remote, prefix, remote_store, tmp_path
):
    address, workers = far_workers

    def kill_one(method, path):
        if method == "PUT" and "/encode/" in path and workers[0].poll() is None:
            workers[0].kill()
            time.sleep(0.2)

    proxy.fault, far = kill_one, ("--scheduler", address, "--store", remote_store)
    for name, data, where in ("near", local, ()), ("far", remote, far):
        for command in [
            ("train", f"{data}/webdataset", f"--out={name}/model", *QUICK),
            ("predict", f"{name}/model", f"{data}/parquet", f"--out={name}/predictions.csv"),
            ("evaluate", f"{name}/model", f"{data}/webdataset", f"--out={name}/evaluation"),
            ("explain", f"{name}/model", f"{data}/images.zip", f"--out={name}/why"),
            (
                "search",
                f"{name}/model",
                f"{data}/images.zip",
                f"{data}/images.tar",
                f"--out={name}/m.csv",
            ),
        ]:
            ended = softbow(*command, *where, workers=bool(where))
            assert ended.status == 0, ended
    assert workers[0].poll() is not None
    for table in "model/predictions", "predictions", "evaluation/predictions", "why/heat", "m":
        near, far = (Path(f"{name}/{table}.csv").read_text() for name in ("near", "far"))
        assert far == near.replace(str(local), remote)
    assert len([*Path("far/why").glob("*.npy")]) == 18
    stored = server.objects(f"{prefix}/store")
    assert not [key for key in stored if "/." in key]
    for content in [*contents(tmp_path).values(), *stored.values()]:
        assert s3.KEY.encode() not in content
        assert s3.SECRET.encode() not in content
