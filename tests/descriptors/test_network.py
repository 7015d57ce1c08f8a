"""Pretrained networks. All but the first tests need the extra, and download two small networks."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from skimage import data

from softbow import BagOfWords, InputError, load
from softbow.config.loading import load_config
from softbow.datasets.readers.reader import Reader
from softbow.descriptors import weights
from softbow.descriptors.network import Network
from softbow.storage.keys import digest
from tests.commands import read_rows, refusal, softbow
from tests.runs import BASE, computed, numbers, run

DINO, RESNET = "facebook/dinov2-small", "microsoft/resnet-50"
deep = pytest.mark.deep


def test_without_the_extra_one_line_says_how_to_get_it(images, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(weights, "find_spec", lambda name: None)
    assert refusal("train", images, "--config", "presets/deep").endswith('pip install ".[deep]"')
    small = "channels=[{name: a, codebook: {size: 4}}]"
    assert "presets/deep" in softbow("train", images, "--set", small).err.splitlines()[-1]


def test_the_other_methods_never_import_torch(images, tmp_path):
    script = f"""import sys, softbow
softbow.BagOfWords(codebook=dict(size=4)).fit({[str(p) for p in images.glob("*/*")]})
print({{"torch", "transformers", "huggingface_hub"}} & sys.modules.keys())"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_a_folder_beside_the_config_wins_over_a_name(tmp_path):
    (config := tmp_path / "c.yaml").write_text("descriptor: {kind: network, model: mine/net}")
    models = [load_config(config, data=".").arm(None).channels[0].descriptor.model]
    (tmp_path / "mine/net").mkdir(parents=True)
    models += [load_config(config, data=".").arm(None).channels[0].descriptor.model]
    assert models == ["mine/net", str(tmp_path / "mine/net")]


@pytest.fixture
def tiny(tmp_path):
    """Save a vision transformer with random weights, and give the overrides that use it."""

    def save(seed=0, name="net"):
        import torch
        from transformers import ViTConfig, ViTModel

        torch.manual_seed(seed)
        sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
        config = ViTConfig(num_hidden_layers=2, image_size=32, patch_size=8, **sizes)
        ViTModel(config).save_pretrained(tmp_path / name)
        return {"descriptor": {"kind": "network", "model": str(tmp_path / name), "side": 48}}

    return save


def unit(rows):
    rows = rows.numpy()
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True)


@deep
@pytest.mark.parametrize("model", [DINO, RESNET])
def test_tokens_equal_those_of_transformers_for_a_dark_photo(model):
    import torch
    from transformers import AutoModel

    photo = data.chelsea()[:224, :336] // 2
    resized = np.float32(Image.fromarray(photo).resize((224, 224), Image.BICUBIC))
    pixels = (resized / 255 - weights.IMAGENET["image_mean"]) / weights.IMAGENET["image_std"]
    network = AutoModel.from_pretrained(model).eval()
    with torch.inference_mode():
        batch = torch.from_numpy(pixels).float().permute(2, 0, 1)[None]
        output = network(batch, output_hidden_states=True)
        last, third = output.last_hidden_state[0], output.hidden_states[3][0]
        if model == DINO:
            expected = last[1:], network.layernorm(third)[1:], last[:1]
        else:
            expected = last.flatten(1).T, third.flatten(1).T, output.pooler_output.flatten(1)
    image = Reader().convert(photo)
    for keys, rows in zip([{}, {"layer": 3}, {"tokens": "class"}], expected, strict=True):
        method = Network(model=model, **keys).pinned([])
        found = method.describe(image)
        assert found.values.dtype == np.float16
        assert found.values.shape == (method.expected_count(9, 9), method.expected_dimensions())
        assert np.mean(np.sum(found.floats() * unit(rows), axis=1)) > 0.99
        side = len(rows) ** 0.5
        assert_allclose(found.positions()[[0, -1]], [[0.5 / side] * 2, [1 - 0.5 / side] * 2], 1e-5)
        assert len(rows) == 1 or found.frames[1, 1] == found.frames[0, 1]


@deep
def test_a_pretrained_networks_key_stays_as_it_is():
    assert digest(Network().pinned([]).for_keys()) == "5de549b5d2957dd3910521ca45c9ad7a"


@deep
def test_tokens_do_not_depend_on_the_batch(tiny, rng):
    method, images = Network(**tiny()["descriptor"]), rng.random((3, 40, 50), np.float32)
    [together] = method.describe_batch(images, [method])[1]
    assert_array_equal(together.values, method.describe(images[1]).values)


@deep
def test_an_image_passes_once_for_all_channels_and_arms(images, store, tiny, monkeypatch):
    from softbow.descriptors.inference import LoadedNetwork
    from softbow.descriptors.inference import load as load_network

    passes, loads = [], load_network.cache_info().misses

    def counting(*args, tokens=LoadedNetwork.tokens, **keys):
        passes.append(args[3])
        return tokens(*args, **keys)

    monkeypatch.setattr(LoadedNetwork, "tokens", counting)
    channels = [{"name": "a"}, {"name": "b", "descriptor.tokens": "class", "codebook": "none"}]
    sweep = {"descriptor.layer": [1, 2], "coding.kind": ["soft", "vlad"]}
    config = BASE | tiny() | {"channels": channels, "sweep": sweep}
    assert len(numbers(run(images, store, config=config))) == 4
    assert (passes, load_network.cache_info().misses - loads) == ([{1, 2}] * 18, 1)


@deep
def test_no_image_passes_again_after_suggest_new_labels_moves_or_additions(
    own_images, tiny, tmp_path, monkeypatch
):
    from softbow.descriptors.inference import LoadedNetwork

    monkeypatch.chdir(tmp_path)
    passes, tokens = [], LoadedNetwork.tokens
    monkeypatch.setattr(
        LoadedNetwork, "tokens", lambda *a, **k: passes.append(1) or tokens(*a, **k)
    )
    channels = [{"name": "a"}, {"name": "b", "descriptor.layer": 1, "codebook": "none"}]
    Path("c.yaml").write_text(json.dumps(BASE | tiny() | {"channels": channels, "dataset": {}}))
    Path("photos").mkdir()
    for file in own_images.glob("*/*"):
        os.link(file, f"photos/{file.stem}-{file.parent.name}.png")
    assert softbow("suggest", "photos", "--config=c.yaml", "--count=3").status == 0
    assert softbow("train", own_images, "--config=c.yaml").status == 0
    assert len(passes) == 18
    (own_images / "class0/00.png").rename(own_images / "class1/moved.png")
    Image.fromarray(data.camera()).save(own_images / "class2/new.png")
    assert softbow("train", own_images, "--config=c.yaml").status == 0
    assert len(passes) == 19
    assert softbow("train", own_images, "--config=c.yaml", "--store=new", "--out=anew").status == 0
    assert read_rows("anew/predictions.csv") == read_rows("softbow-model/predictions.csv")


@deep
def test_the_key_follows_the_weights_and_not_their_path(images, store, tiny):
    first = numbers(run(images, store, tiny()))
    assert computed(run(images, store, tiny(name="copy") | {"descriptor.device": "cpu"})) == {}
    assert numbers(run(images, store, tiny(seed=1))) != first


@deep
def test_a_model_refuses_other_weights_by_name(images, tmp_path, tiny, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("c.json").write_text(json.dumps(BASE | tiny()))
    assert softbow("train", images, "--config", "c.json").status == 0
    assert softbow("predict", "softbow-model", images).status == 0
    tiny(seed=1)
    assert f"{tmp_path}/net now has other weights" in refusal("predict", "softbow-model", images)


@deep
def test_bad_networks_are_refused(tiny, tmp_path):
    keys = tiny()["descriptor"]
    with pytest.raises(InputError, match=r"layer is 3, but .* has 2"):
        Network(**keys, layer=3).pinned([])
    (tmp_path / "net/model.safetensors").rename(tmp_path / "net/pytorch_model.bin")
    with pytest.raises(InputError, match=r"has no model\.safetensors"):
        Network(**keys).pinned([])


@deep
def test_code_that_comes_with_a_network_is_never_run(images, store, tiny, tmp_path):
    overrides, config = tiny(), tmp_path / "net/config.json"
    (tmp_path / "net/theirs.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    own = {"auto_map": {"AutoModel": "theirs.A", "AutoConfig": "theirs.B"}}
    config.write_text(json.dumps(json.loads(config.read_text()) | own))
    assert numbers(run(images, store, overrides))
    config.write_text(json.dumps(json.loads(config.read_text()) | {"model_type": "theirs"}))
    with pytest.raises(InputError, match='of the family "theirs"'):
        run(images, store, overrides)
    assert not (tmp_path / "ran").exists()


@deep
def test_a_worker_that_cannot_hold_the_network_is_refused(images, store, tiny, monkeypatch):
    monkeypatch.setattr("softbow.runtime.cluster.resources.memory", lambda: 10**9)
    with pytest.raises(InputError, match=r"The network needs 0\.6 GB"):
        run(images, store, tiny())


@deep
def test_the_preset_trains_and_predicts_from_a_filled_cache_alone(images, tmp_path):
    revision = Network().pinned([]).revision
    (tmp_path / "sitecustomize.py").write_text(
        "import sys\ndef hook(event, args):\n"
        "    if event == 'socket.getaddrinfo' and args[0] not in ('127.0.0.1', None):\n"
        f"        print(args[0], file=open({str(tmp_path / 'hosts')!r}, 'a'))\n"
        "sys.addaudithook(hook)"
    )
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    for args in (
        ("train", images, "--config", "presets/deep"),
        ("predict", "softbow-model", images),
    ):
        command = [sys.executable, "-m", "softbow", *args]
        subprocess.run(command, cwd=tmp_path, env=environment, check=True)
    assert not (tmp_path / "hosts").exists()
    rows = read_rows(tmp_path / "predictions.csv")
    assert all(row["label"] in row["path"] for row in rows)
    assert revision in (tmp_path / "softbow-model/model.zarr/zarr.json").read_text()
    paths = [row["path"] for row in rows]
    estimator = BagOfWords("presets/deep").fit(paths, [row["label"] for row in rows])
    assert_array_equal(estimator.predict(paths), load(tmp_path / "softbow-model").predict(paths))
