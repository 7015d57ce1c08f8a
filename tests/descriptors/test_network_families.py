"""Tiny random networks of every accepted family, against the output of transformers."""

import json
import shutil

import numpy as np
import pytest
from numpy.testing import assert_allclose

from softbow import InputError, load
from softbow.descriptors import weights
from softbow.descriptors.network import FAMILIES, Network
from softbow.model.format import pack, unpack
from softbow.storage.keys import digest
from tests.commands import TINY, fitted_on, read_rows, refusal, saved, softbow

pytestmark = pytest.mark.deep

SIDE = 64
BLOCKS = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 2}
BLOCKS |= {"num_hidden_layers": 2, "image_size": SIDE, "patch_size": 8}
STAGES = {"hidden_sizes": [32] * 4, "depths": [1] * 4}
WINDOWS = {
    "image_size": SIDE,
    "embed_dim": 8,
    "depths": [1, 1],
    "num_heads": [1, 1],
    "window_size": 4,
}
SIZES = {
    **dict.fromkeys(("resnet", "regnet", "convnext", "convnextv2"), STAGES),
    **dict.fromkeys(("swin", "swinv2"), WINDOWS),
    "mobilenet_v1": {"depth_multiplier": 0.25},
    "dinov3_vit": BLOCKS | {"num_register_tokens": 4},
}


def save_tiny(family, folder):
    """Save a network whose norms do something, and return it."""
    import torch
    from transformers import AutoConfig, AutoModel

    torch.manual_seed(0)
    network = AutoModel.from_config(
        AutoConfig.for_model(family, **SIZES.get(family, BLOCKS))
    ).eval()
    for name, values in network.named_parameters():
        if "norm" in name:
            values.data.uniform_(0.5, 1.5)
    network.save_pretrained(folder)
    return network


def last_tokens(network, image):
    """The last layer's patch tokens as transformers gives them, row by row and at norm 1."""
    import torch

    pixels = (image - weights.IMAGENET["image_mean"]) / weights.IMAGENET["image_std"]
    batch, family = (
        torch.from_numpy(pixels).float().permute(2, 0, 1)[None],
        network.config.model_type,
    )
    with torch.inference_mode():
        if family == "vit_mae":
            network.config.mask_ratio = 0.0
        output = network(batch)
        last = output.last_hidden_state[0]
        if family == "vit_mae":
            last = last[1:][output.ids_restore[0]]
        if family == "clip_vision_model":  # It norms the class token alone.
            last = getattr(network, "vision_model", network).post_layernorm(last)
    rows = (last.flatten(1).T if last.ndim == 3 else last[-(int(len(last) ** 0.5) ** 2) :]).numpy()
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-30)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_last_layer_equals_that_of_transformers(family, tmp_path, rng):
    network, image = save_tiny(family, tmp_path), rng.random((SIDE, SIDE, 3), np.float32)
    tokens = Network(model=str(tmp_path), side=SIDE).pinned([]).describe(image).floats()
    assert tokens.any()
    assert_allclose(tokens, last_tokens(network, image), atol=2e-3)


@pytest.mark.parametrize(
    ("config", "said"),
    [
        ({"architecture": "resnet18", "pretrained_cfg": {}}, "timm"),
        ({"model_type": "pvt"}, '"pvt"'),
    ],
)
def test_any_other_family_is_refused_by_name(tmp_path, config, said):
    save_tiny("vit", tmp_path)
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(InputError, match=said):
        Network(model=str(tmp_path)).pinned([])


def test_a_model_of_an_earlier_release_keeps_the_tokens_that_it_was_trained_on(
    tmp_path, rng, monkeypatch
):
    save_tiny("dinov3_vit", tmp_path)
    method, image = Network(model=str(tmp_path), side=SIDE), rng.random((SIDE, SIDE, 3), np.float32)
    with monkeypatch.context() as uncorrected:
        uncorrected.setattr(weights, "CORRECTED", ())
        uncorrected.setattr("softbow.descriptors.inference.OTHER_NORMS", {})
        expected = (earlier := method.pinned([])).describe(image).values
    weights._read.cache_clear()
    (tmp_path / weights.PREPROCESSING).write_text(json.dumps({"image_mean": [0.5] * 3}))
    assert (earlier.pinned([]).describe(image).values == expected).all()
    assert method.pinned([]).digest != earlier.digest


def test_the_colors_are_fetched_if_another_program_filled_the_cache(tmp_path, monkeypatch):
    from huggingface_hub import constants, hf_hub_download

    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    folder = hf_hub_download(name := "google/vit-base-patch16-224", "config.json").rpartition("/")[
        0
    ]
    open(f"{folder}/model.safetensors", "x").close()
    assert weights.find_weights(name, None).normalization["image_mean"] == [0.5] * 3


@pytest.mark.parametrize(("features", "precision"), [("avx512bf16", "bfloat16"), ("", "float32")])
def test_the_key_has_the_precision_that_auto_came_to(tmp_path, monkeypatch, features, precision):
    save_tiny("vit", tmp_path)
    monkeypatch.setattr("softbow.descriptors.inference.cpu_features", lambda: features)
    auto, named = (
        Network(model=str(tmp_path), device="cpu", precision=p) for p in ("auto", precision)
    )
    assert digest(auto.pinned([]).for_keys()) == digest(named.pinned([]).for_keys())


def test_a_model_opens_without_its_gpu_and_with_its_network_elsewhere(
    images, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    save_tiny("vit", tmp_path / "net")
    config = TINY | {
        "descriptor": {"kind": "network", "model": str(tmp_path / "net"), "side": SIDE}
    }
    model, paths = (
        saved(fitted := fitted_on(images, tmp_path, config), tmp_path / "model"),
        [*images.glob("*/*")],
    )
    expected, packed = load(model).decision_function(paths), pack(fitted)
    packed.attrs["channels"][0]["descriptor"]["settings"]["device"] = "cuda:1"
    assert unpack(packed, "it").channels[0].extractor.descriptor.device == "auto"
    shutil.move("net", "moved")
    assert "--network" in refusal("predict", model, images)
    assert (load(model, network="moved").decision_function(paths) == expected).all()
    for command, *data in (
        ["info"],
        ["search", images, images],
        *([c, images] for c in ("predict", "evaluate", "encode", "explain")),
    ):
        assert softbow(command, model, *data, "--network", "moved").status == 0


@pytest.mark.parametrize("family", ["vit", "vit_mae", "resnet"])
def test_batches_as_on_a_gpu_give_what_single_images_do(family, images, tmp_path, monkeypatch):
    from softbow.descriptors.inference import LoadedNetwork

    def counting(network, pixels, *rest, tokens=LoadedNetwork.tokens, **keys):
        sizes.append(len(pixels))
        return tokens(network, pixels, *rest, **keys)

    def decisions(folder):
        model = saved(fitted_on(images, folder, config), folder / "model")
        assert softbow("predict", model, images, "--out", folder / "p.csv").status == 0
        return [float(row["score"]) for row in read_rows(folder / "p.csv")]

    save_tiny(family, tmp_path / "net")
    descriptor = {"kind": "network", "model": str(tmp_path / "net"), "side": SIDE}
    config, sizes = {"descriptor": descriptor, "codebook": "none", "classifier": "kda"}, []
    expected = decisions(tmp_path / "single")
    monkeypatch.setattr("softbow.descriptors.network._count_gpus", lambda: 1)
    monkeypatch.setattr("softbow.descriptors.network.GPU_BATCH", 5)
    monkeypatch.setattr(LoadedNetwork, "tokens", counting)
    assert decisions(tmp_path / "batched") == pytest.approx(expected, abs=1e-2)
    # Training has blocks of 7, 7 and 4 images, and predict of 8, 8 and 2.
    assert sizes[-10:] == [5, 2, 5, 2, 4, 5, 3, 5, 3, 2]
