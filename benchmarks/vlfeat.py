"""VLFeat's dense SIFT, Fisher vector and VLAD, through its shared library (Debian: libvlfeat1)."""

import ctypes
from ctypes import POINTER, c_float, c_uint64, c_void_p
from functools import cache

import numpy as np

TYPE_FLOAT = 1
FISHER_IMPROVED = 3
VLAD_NORMALIZE_COMPONENTS = 1


@cache
def library():
    """Raises OSError if VLFeat is not installed."""
    vl = ctypes.CDLL("libvl.so.1")
    vl.vl_dsift_new_basic.restype = c_void_p
    vl.vl_set_num_threads(c_uint64(1))
    return vl


class _DsiftFilter(ctypes.Structure):
    """The start of VlDsiftFilter. Its accessors are inline, so the library does not hold them."""

    _fields_ = (
        ("size_steps_bounds_geometry", ctypes.c_int * 13),
        ("flat_window", ctypes.c_int),
        ("window_size", ctypes.c_double),
        ("count", ctypes.c_int),
        ("dimensions", ctypes.c_int),
        ("keypoints", POINTER(ctypes.c_double)),
        ("values", POINTER(c_float)),
    )


@cache
def _dsift_filter(width, height, patch, step):
    """One filter for each size of image, so that its buffers are allocated only once."""
    handle = c_void_p(library().vl_dsift_new_basic(width, height, step, patch // 4))
    fields = ctypes.cast(handle, POINTER(_DsiftFilter)).contents
    fields.flat_window = 1
    return handle, fields


def _address(array):
    return np.ascontiguousarray(array, np.float32).ctypes.data_as(c_void_p)


def dense_sift(image, patch=16, step=8):
    """Flat-window `vl_dsift`: the (n, 128) values, and (n, 4) x, y, scale and contrast."""
    handle, fields = _dsift_filter(image.shape[1], image.shape[0], patch, step)
    library().vl_dsift_process(handle, _address(image))
    values = np.ctypeslib.as_array(fields.values, (fields.count, fields.dimensions))
    return values.copy(), np.ctypeslib.as_array(fields.keypoints, (fields.count, 4)).copy()


def fisher(values, means, variances, priors):
    out = np.empty(2 * means.size, np.float32)
    size, dimensions = map(c_uint64, means.shape)
    mixture = _address(means), dimensions, size, _address(variances), _address(priors)
    data = _address(values), c_uint64(len(values))
    library().vl_fisher_encode(_address(out), TYPE_FLOAT, *mixture, *data, FISHER_IMPROVED)
    return out


def vlad(values, words, codes):
    """With intra-normalization. VLFeat leaves the (n, words) `codes` to its caller."""
    out = np.empty(words.size, np.float32)
    size, dimensions = map(c_uint64, words.shape)
    codebook = _address(words), dimensions, size
    data = _address(values), c_uint64(len(values)), _address(codes)
    library().vl_vlad_encode(_address(out), TYPE_FLOAT, *codebook, *data, VLAD_NORMALIZE_COMPONENTS)
    return out
