"""Running a pretrained network. Only this module imports torch and transformers."""

import inspect
import math
import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import AutoModel
from transformers.utils import logging

from softbow.core.arrays import FloatArray
from softbow.core.errors import RunError, reason
from softbow.core.jit import cpu_features

OTHER_NORMS: dict[str | None, tuple[str, ...]] = {
    "dinov3_vit": ("norm",),
    "aimv2_vision_model": ("rms_norm",),
}
"""The name of the final norm, in the families that have an unusual one."""


class LoadedNetwork:
    """A network on its device."""

    def __init__(self, module: Any, uncorrected: bool) -> None:
        self.module = getattr(module, "vision_model", module)
        self.device, self.dtype = module.device, module.dtype
        family = None if uncorrected else self.module.config.model_type
        names = OTHER_NORMS.get(family, ("layernorm", "post_layernorm"))
        norms = (getattr(self.module, name, None) for name in names)
        self.norm = next((norm for norm in norms if hasattr(norm, "weight")), None)
        self.options: dict[str, Any] = {"output_hidden_states": True}
        # A masked autoencoder drops some patches, and sorts the rest by the noise that it is given.
        self.sorts_patches = family == "vit_mae"
        if self.sorts_patches:
            self.module.config.mask_ratio = 0.0
        if "interpolate_pos_encoding" in inspect.signature(self.module.forward).parameters:
            self.options["interpolate_pos_encoding"] = True

    def tokens(
        self,
        images: Sequence[FloatArray],
        side: int,
        layers: Collection[int],
        image_mean: list[float],
        image_std: list[float],
    ) -> list[dict[int, tuple[FloatArray, FloatArray]]]:
        """Give each image, from 0 to 1, each layer's (d,) class token and (h, w, d) grid."""
        with _one_thread(), torch.inference_mode():
            planes = torch.cat([_resized(image, side) for image in images])
            mean, deviation = (torch.tensor(v).reshape(-1, 1, 1) for v in (image_mean, image_std))
            pixels = ((planes.clamp(0, 1) - mean) / deviation).contiguous()
            options = dict(self.options)
            if self.sorts_patches:
                patches = (side // self.module.config.patch_size) ** 2
                options["noise"] = torch.arange(patches, device=self.device).expand(len(images), -1)
            states = self.module(pixels.to(self.device, self.dtype), **options).hidden_states
            if missing := [layer for layer in layers if not -len(states) <= layer < len(states)]:
                raise RunError(
                    f"descriptor.layer is {missing[0]}, but there are {len(states) - 1}."
                )
            return [{n: self._split(states[n][at]) for n in layers} for at in range(len(images))]

    def _split(self, state: Any) -> tuple[FloatArray, FloatArray]:
        if state.ndim == 2 and self.norm and self.norm.weight.shape == state.shape[1:]:
            state = self.norm(state)  # The last layer's norm serves the earlier ones too.
        values = state.float().cpu().numpy()
        if not np.isfinite(values).all():
            raise RunError("The network gives NaN or infinite values. Check its weights.")
        if values.ndim == 3:
            return values.mean(axis=(1, 2)), values.transpose(1, 2, 0)
        # The class token and any registers come before a square of patches.
        side = math.isqrt(len(values))
        summary = values[0] if len(values) > side**2 else values.mean(axis=0)
        return summary, values[-(side**2) :].reshape(side, side, -1)


def _resized(image: FloatArray, side: int) -> Any:
    """Resize an (h, w) or (h, w, 3) image to (1, 3, side, side)."""
    planes = torch.from_numpy(np.atleast_3d(image)).permute(2, 0, 1)[None]
    planes = torch.nn.functional.interpolate(planes, side, mode="bicubic", antialias=True)
    return planes.expand(1, 3, side, side)


@lru_cache(maxsize=2)
def load(
    folder: Path, digest: str, device: str, precision: str, uncorrected: bool
) -> LoadedNetwork:
    """Load the weights that have this digest, once for each process. No code is read with them."""
    if device in ("auto", "cuda") and count_gpus():
        device = f"cuda:{int(os.environ.get('SOFTBOW_WORKER_NUMBER', 0)) % count_gpus()}"
    place = torch.device("cpu" if device == "auto" else device)
    options: dict[str, Any] = {"dtype": torch.float32}
    if (best_precision(device) if precision == "auto" else precision) == "bfloat16":
        options = {"dtype": torch.bfloat16}
        if place.type == "cpu":
            options["attn_implementation"] = "eager"  # Faster than fused.
    safe = {"use_safetensors": True, "trust_remote_code": False, "local_files_only": True}
    try:
        with _quiet():
            module, loading = AutoModel.from_pretrained(
                folder, output_loading_info=True, **safe, **options
            )
            module = module.eval().to(place)
    except MemoryError:
        raise
    except Exception as error:
        cause = reason(error).partition("\n")[0]
        raise RunError(f"The network in {folder} cannot be loaded on {place}: {cause}") from error
    if missing := sorted(key for key in loading["missing_keys"] if "pooler" not in key):
        raise RunError(f"The network in {folder} lacks weights, such as {missing[0]}.")
    return LoadedNetwork(module, uncorrected)


def best_precision(device: str) -> str:
    """Choose bfloat16 if this machine's device computes in it, and does not just emulate it."""
    if device.startswith(("auto", "cuda")) and count_gpus():
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = device in ("auto", "cpu") and "avx512bf16" in cpu_features()
    return "bfloat16" if native else "float32"


def count_gpus() -> int:
    return int(torch.cuda.device_count())


@contextmanager
def _one_thread() -> Iterator[None]:
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


@contextmanager
def _quiet() -> Iterator[None]:
    """Keep transformers from listing a classifier's head, which is not used, and from its bar."""
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()
