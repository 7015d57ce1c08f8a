"""The tokens of a frozen, pretrained network as local descriptors."""

import os
import shutil
from collections.abc import Sequence
from functools import cache
from typing import Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field

from softbow.core.arrays import FloatArray
from softbow.core.errors import InputError
from softbow.core.items import DescriptorSet, at_most_rgb
from softbow.descriptors.base import Descriptor
from softbow.descriptors.weights import CORRECTED, PREPROCESSING, Weights, find_weights

TORCH_BYTES = 600 * 2**20
GPU_BATCH = 16
STAGED = ("resnet", "regnet", "convnext", "convnextv2")
"""Convolutional networks whose config gives the width of each stage."""
FAMILIES = (
    *STAGED,
    *CORRECTED,
    *("vit", "vit_msn", "deit", "beit", "data2vec-vision", "ijepa", "swin", "swinv2"),
    *("dinov2", "dinov2_with_registers", "clip_vision_model", "siglip_vision_model"),
    "mobilenet_v1",
)
"""The values of `model_type` whose tokens are tested against those of transformers."""


class Network(Descriptor):
    """The tokens of one layer of a vision transformer or a convolutional network, at norm 1."""

    kind: Literal["network"] = "network"
    model: str = Field("facebook/dinov2-small", description="A Hugging Face name, or a folder.")
    layer: int = Field(-1, description="The block or stage, from 1. -1 is the last.")
    tokens: Literal["patch", "class"] = Field(
        "patch", description="`class` is one descriptor: the class token, or else the mean."
    )
    side: int = Field(224, ge=16, le=4096, description="Images are resized to this square.")
    device: str = Field(
        "auto", pattern=r"^(auto|cpu|mps|cuda(:\d+)?)$", description="`auto` is a GPU if any."
    )
    precision: Literal["float32", "bfloat16", "auto"] = Field(
        "float32", description="`auto` is bfloat16 where the processor has it."
    )
    revision: str | None = Field(None, description="A branch or a commit on the hub.")
    digest: str | None = Field(None, description="Weights with another hash are refused.")

    dtype: ClassVar[type] = np.float16
    paths_or_names: ClassVar[tuple[str, ...]] = ("model",)
    most_per_block: ClassVar[int] = 32
    is_costly: ClassVar[bool] = True

    def weights(self) -> Weights:
        """Find the network's files, and refuse others than those that `digest` names."""
        weights = find_weights(self.model, self.revision, self.digest)
        if self.digest not in (None, weights.digest):
            raise InputError(
                f"{self.model} now has other weights than those that were trained with: their "
                f"digest is {weights.digest}, not {self.digest}. Restore them, or train again."
            )
        return weights

    def pinned(self, notes: list[str]) -> Self:
        weights, layer, precision = self.weights(), self.layer, str(self.precision)
        if self.digest is None:  # A trained model has one, and must go on as it began.
            self._check_family(weights.config)
            if precision == "auto":
                from softbow.descriptors.inference import best_precision

                precision = best_precision(self.device)
        if widths := _widths(weights.config):
            if not -len(widths) <= layer < len(widths):
                raise InputError(
                    f"descriptor.layer is {layer}, but {self.model} has {len(widths) - 1}. "
                    "Give one from 1 to that, or -1 for the last."
                )
            layer %= len(widths)
        if not (weights.folder / PREPROCESSING).exists():
            notes.append(f"{self.model} has no {PREPROCESSING}, so ImageNet's colors are assumed.")
        pins = {"revision": weights.revision, "digest": weights.digest, "layer": layer}
        return self.model_copy(update=pins | {"precision": precision})

    def moved(self, folder: str | None) -> Self:
        device = "cpu" if self.device == "cpu" else "auto"
        return self.model_copy(update={"device": device, "model": folder or self.model})

    def _check_family(self, config: dict[str, Any]) -> None:
        if (family := config.get("model_type")) not in FAMILIES:
            is_timm = family == "timm_wrapper" or "pretrained_cfg" in config
            what = "a checkpoint of timm" if is_timm else f'of the family "{family}"'
            raise InputError(
                f"descriptor.model: {self.model} is {what}, whose tokens softbow is not known to "
                f"lay out rightly. Give a transformers model of one of: {', '.join(FAMILIES)}."
            )

    def for_keys(self) -> Self:
        return self.model_copy(update={"model": "", "revision": None, "device": "auto"})

    def brief(self, *without: str) -> str:
        return super().brief("revision", "digest", "device", *without)

    def provenance(self) -> dict[str, str]:
        return {self.model: f"revision {self.revision or 'unknown'}, digest {self.digest}"}

    def shared_pass(self) -> Self:
        return self.model_copy(update={"layer": -1, "tokens": "patch"})

    def expected_dimensions(self) -> int | None:
        widths = _widths(self.weights().config)
        return widths[self.layer] if widths else None

    def expected_count(self, width: int, height: int) -> int:
        config = self.weights().config
        stride = config.get("patch_size", 32)
        if config.get("model_type") in STAGED:
            stride = 2 ** max(self.layer % len(_widths(config)) + 1, 2)
        return 1 if self.tokens == "class" else int(max(self.side // stride, 1)) ** 2

    def resource_bytes(self) -> int:
        tokens = self.shared_pass().expected_count(self.side, self.side)
        return TORCH_BYTES + 2 * self.weights().size + 100_000 * tokens

    def most_workers(self) -> int | None:
        if self.device != "auto" and self.device != "cuda":
            return None if self.device == "cpu" else 1
        return _count_gpus() or None

    def may_use_gpu(self) -> bool:
        return self.device != "cpu"

    @property
    def batch_size(self) -> int:  # type: ignore[override]
        """On a CPU each image passes alone. That is as fast, and no other can alter its tokens."""
        return GPU_BATCH if self.most_workers() else 1

    def describe_batch(
        self, images: Sequence[FloatArray], outputs: Sequence[Any]
    ) -> list[list[DescriptorSet]]:
        from softbow.descriptors.inference import load

        weights, layers = self.weights(), {output.layer for output in outputs}
        network = load(
            weights.folder, weights.digest, self.device, self.precision, weights.uncorrected
        )
        pixels = [at_most_rgb(i) * np.float32(getattr(i, "exposure", 1)) for i in images]
        tokens = network.tokens(pixels, self.side, layers, **weights.normalization)
        return [
            [output._described(*of_layer[output.layer], image.shape[:2]) for output in outputs]
            for image, of_layer in zip(images, tokens, strict=True)
        ]

    def describe(self, image: FloatArray) -> DescriptorSet:
        return self.describe_batch([image], [self])[0][0]

    def patch_sizes(self, descriptors: DescriptorSet) -> FloatArray:
        count = len(descriptors.values)
        return np.tile(np.divide(descriptors.extent, np.sqrt(count)), (count, 1))

    def _described(
        self, summary: FloatArray, grid: FloatArray, size: tuple[int, ...]
    ) -> DescriptorSet:
        """Put a (d,) class token or an (h, w, d) grid in place, on an image of this size."""
        grid, (height, width) = summary[None, None] if self.tokens == "class" else grid, size
        y, x = (np.indices(grid.shape[:2]).reshape(2, -1) + 0.5) / np.c_[grid.shape[:2]].T
        side = np.full_like(x, min(size) / len(grid))
        values = grid.reshape(len(x), -1)
        values = values / np.maximum(np.linalg.norm(values, axis=1, keepdims=True), 1e-30)
        frames = np.column_stack([x * width, y * height, side]).astype(np.float32)
        return DescriptorSet(values.astype(self.dtype), frames, (width, height))


@cache
def _count_gpus() -> int:
    if not (shutil.which("nvidia-smi") or os.path.exists("/dev/kfd")):
        return 0  # The driver is spared the seconds that importing torch takes.
    from softbow.descriptors.inference import count_gpus

    return count_gpus()


def _widths(config: dict[str, Any]) -> list[int]:
    """List the length of a token after the embedding and after each layer, if the config says."""
    if config.get("model_type") in STAGED:
        return [config.get("embedding_size", config["hidden_sizes"][0]), *config["hidden_sizes"]]
    if {"patch_size", "hidden_size", "num_hidden_layers"} <= {*config} and "depths" not in config:
        return [int(config["hidden_size"])] * (int(config["num_hidden_layers"]) + 1)
    return []
