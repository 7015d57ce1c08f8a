"""From a finished job in the store to a `FittedPipeline` that needs no store."""

import numpy as np

from softbow.core.arrays import FloatArray
from softbow.model.pipeline import FittedChannel, FittedPipeline, Support
from softbow.planning.jobs import Job
from softbow.stages.learn import load


def export(job: Job) -> FittedPipeline:
    study, listing = job.study, job.study.corpus.listing
    channels = [
        FittedChannel(channel.name, s.extraction.extractor, load(s.learned), s.encoder)
        for channel, s in zip(study.channels, job.signatures, strict=True)
    ]
    coefficients, supports = None, []
    if job.result is not None:
        arrays = job.result.arrays()
        coefficients, supports = (
            _collapse(job, arrays["dual"]) if "dual" in arrays else (arrays["plane"], [])
        )
    classes = listing.classes if job.result else []
    return FittedPipeline(
        study.arm.settings,
        listing.reader,
        channels,
        classes,
        listing.multilabel,
        coefficients,
        supports,
    )


def _collapse(job: Job, dual: FloatArray) -> tuple[FloatArray, list[Support]]:
    """Fold all linear kernels into one coefficients. Each other kernel keeps its support signatures."""
    assert job.result is not None
    attrs = job.result.attrs()
    starts = np.cumsum([0, *(s.parts * s.width for s in job.signatures)]).tolist()
    coefficients = np.zeros((starts[-1] + 1, dual.shape[1]), np.float32)
    coefficients[-1] = attrs["bias"]
    used = dual.any(axis=1)
    indices, dual, supports = job.split.train[used], dual[used], []
    for base, weight, width in zip(job.bases(), attrs["weights"], attrs["widths"], strict=True):
        signatures, weighted = job.signatures[base.channel], np.float32(weight) * dual
        first = starts[base.channel] + base.parts.start * signatures.width
        if weight and len(indices) and base.kernel != "linear":
            rows = signatures.rows(indices)
            kept = np.hstack([rows.read(part) for part in base.parts])
            supports.append(Support(base.kernel, width, first, kept, weighted))
        elif weight:
            columns = coefficients[first : first + len(base.parts) * signatures.width]
            for _, held in signatures.by_piece(indices):
                piece = np.hstack([signatures.rows(held).read(part) for part in base.parts])
                columns += piece.T @ weighted[np.searchsorted(indices, held)]
    return coefficients, supports
