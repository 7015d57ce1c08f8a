"""Heat maps: carrying a decision value back to the patches that it came from.

The classifier says what each value of the signature adds, which is that value's relevance. Powers
and norms only rescale a pooled value, so its relevance passes to the descriptors that made it, in
proportion (Bach et al., 2015).
"""

from collections.abc import Sequence
from itertools import product
from typing import cast

import numpy as np

from softbow.codebooks.codebook import Codebook, Query, runs
from softbow.codebooks.codes import Codes, Moments
from softbow.coding.base import Aggregating
from softbow.core.arrays import FloatArray, IntArray
from softbow.core.errors import InputError
from softbow.core.items import DescriptorSet
from softbow.model.encoder import ErrorEncoder
from softbow.model.pipeline import FittedChannel, FittedPipeline
from softbow.pooling.normalization import CHI2_MAP_FACTOR
from softbow.pooling.pyramid import Regions, cell_count, regions


def heat_map(
    fitted: FittedPipeline,
    described: Sequence[DescriptorSet],
    signature: FloatArray,
    label: int,
    size: tuple[int, int],
) -> FloatArray:
    """Spread each descriptor's share of a class's decision over its patch: (height, width).

    `size` is the width and height of the map. Its sum is that of the shares.
    """
    import cv2

    if any(descriptors.frames is None for descriptors in described):
        raise InputError("its descriptors have no positions, so there is no map to draw")
    heat = np.zeros(size[::-1], np.float32)
    shares = descriptor_shares(fitted, described, signature, label)
    for channel, descriptors, own in zip(fitted.channels, described, shares, strict=True):
        if len(own):
            sizes = channel.extractor.descriptor.patch_sizes(descriptors)
            painted = _painted(descriptors, sizes, own)
            painted *= painted.size / heat.size
            method = cv2.INTER_AREA if painted.size > heat.size else cv2.INTER_LINEAR
            heat += cv2.resize(painted, size, interpolation=method)
    total = sum(own.sum() for own in shares)
    return heat + np.float32((total - heat.sum(dtype=float)) / heat.size)  # What resizing lost.


def descriptor_shares(
    fitted: FittedPipeline, described: Sequence[DescriptorSet], signature: FloatArray, label: int
) -> list[FloatArray]:
    """Give each descriptor of each channel its share of a class's decision value.

    A model of one class gives it a measure of how unusual it is instead.
    """
    if fitted.classifier.is_one_class:
        return [*map(_excess_errors, fitted.channels, described)]
    rest = fitted.classifier.relevance(fitted.parameters, signature, label, len(fitted.classes))
    shares = []
    for channel, descriptors in zip(fitted.channels, described, strict=True):
        (parts, width), pooling = channel.shape(), channel.encoder.pooling
        own, rest = np.split(rest, [parts * width])
        copies = CHI2_MAP_FACTOR if pooling.feature_map == "chi2" else 1
        by_copy = own.reshape(parts, copies, cell_count(pooling.pyramid), -1)
        shares.append(_channel_shares(channel, descriptors, by_copy.sum(axis=1, dtype=float)))
    return shares


def _excess_errors(channel: FittedChannel, descriptors: DescriptorSet) -> FloatArray:
    """Square by how much each descriptor's reconstruction error is above the item's median."""
    values, book = channel.vocabulary.transformed(descriptors), channel.vocabulary.codebook
    errors = cast(ErrorEncoder, channel.encoder).errors(values, book)
    return np.square(np.maximum(errors - np.median(errors), 0)) if len(errors) else errors


def _channel_shares(
    channel: FittedChannel, descriptors: DescriptorSet, relevance: FloatArray
) -> FloatArray:
    """Divide the relevance of (parts, cells, values) among a channel's descriptors."""
    if not len(descriptors.values):
        return np.empty(0)
    _, _, vocabulary, encoder = channel
    coding, pooling = encoder.coding, encoder.pooling
    values, layout = vocabulary.transformed(descriptors), regions(pooling.pyramid)
    region = layout.region_of(np.asarray(descriptors.positions()))[:, 0]
    if coding is None:
        codes, signed = [Codes.of(values)], pooling.signed != "auto"
    elif coding.aggregates:
        book = vocabulary.codebook
        return _moment_shares(cast(Aggregating, coding), book, values, layout, region, relevance[0])
    else:
        codes, signed = [*map(coding.encode, vocabulary.codebook.queries(values))], coding.signed
    width, shares = relevance.shape[2], np.zeros(len(values))
    dense = np.vstack([(pooling.unsigned(c) if signed else c).dense(width) for c in codes])
    for cell in np.unique(cells := layout.cells[region]):
        inside = (cells == cell).any(axis=1)
        shares[inside] += pooling.shares(dense[inside], relevance[:, cell])
    return shares


def _moment_shares(
    coding: Aggregating,
    book: Codebook,
    values: FloatArray,
    layout: Regions,
    region: IntArray,
    relevance: FloatArray,
) -> FloatArray:
    """sum over words of q (a + b.(x - word) + c.(x - word)^2), with the slopes a, b and c."""
    moments = Moments.zeros(len(layout.cells), book.words, second=coding.second_moments)
    coded = []
    for rows in runs(len(values)):
        query = Query(book, values[rows])
        coded.append((rows, query.framed, codes := coding.encode(query)))
        moments.add(codes, query.framed, book.framed, region[rows])
    slopes = coding.slopes(relevance, moments.merged(layout.cells), book)
    second = np.zeros_like(slopes.first) if slopes.second is None else slopes.second
    a, b, c = (slope[layout.cells].sum(axis=1) for slope in (slopes.mass, slopes.first, second))
    # Expanded in powers of x, these are one row for each region and word.
    constants = a + np.sum((c * book.framed - b) * book.framed, axis=2)
    linear = b - 2 * c * book.framed
    terms = np.dstack([linear, c, constants]).reshape(a.size, -1).astype(np.float32)
    shares = []
    for rows, x, codes in coded:
        words = np.tile(np.arange(len(book)), len(x)) if codes.words is None else codes.words
        words = words + len(book) * np.repeat(region[rows], np.diff(codes.starts))
        mixed = codes._replace(words=words.astype(np.int32)).reconstruct(terms)
        shares.append(np.sum(mixed * np.column_stack([x, x * x, np.ones(len(x))]), axis=1))
    return np.concatenate(shares)


def _painted(descriptors: DescriptorSet, sizes: FloatArray, shares: FloatArray) -> FloatArray:
    """Add each share evenly over its patch, on a canvas of the item's extent, and soften it."""
    import cv2

    assert descriptors.frames is not None
    extent = np.maximum(np.rint(descriptors.extent), 1).astype(int)
    starts = np.rint(descriptors.frames[:, :2] - sizes / 2).clip(0, extent - 1).astype(int)
    stops = np.rint(descriptors.frames[:, :2] + sizes / 2).clip(starts + 1, extent).astype(int)
    levels, corners = shares / (stops - starts).prod(axis=1), np.zeros(extent[::-1] + 1)
    for (xs, x_sign), (ys, y_sign) in product([(starts, 1), (stops, -1)], repeat=2):
        np.add.at(corners, (ys[:, 1], xs[:, 0]), x_sign * y_sign * levels)
    canvas = corners.cumsum(axis=0).cumsum(axis=1)[:-1, :-1].astype(np.float32)
    sigma = min(float(np.median(sizes)), extent.min() / 8) / 3
    return cast(FloatArray, cv2.GaussianBlur(canvas, (0, 0), sigma, borderType=cv2.BORDER_REFLECT))
