import os
import runpy
import signal
import subprocess
import sys
from contextlib import suppress

import numpy as np
import pytest
from numpy.testing import assert_allclose

from softbow.core import jit
from softbow.core.vector_math import aligned_zeros, softmax
from tests.storage.damage import DAMAGES

FORMULA = "from softbow.core.jit import inline\n@inline\ndef formula(x):\n    return x + {}\n"
CALLER = """
from edited_formula import formula
from softbow.core.jit import jit
@jit
def caller(x):
    return formula(x)
"""


def test_kernel_is_reused_until_a_formula_in_another_file_changes(tmp_path, monkeypatch):
    monkeypatch.setattr(jit, "cache_folder", lambda: tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "caller.py").write_text(CALLER)
    found = []
    for term in (1, 1, 20):
        (tmp_path / "edited_formula.py").write_text(FORMULA.format(term))
        caller = runpy.run_path(str(tmp_path / "caller.py"), run_name="__main__")["caller"]
        found.append((caller(0), bool(caller.stats.cache_hits)))
        del sys.modules["edited_formula"]
    assert found == [(1, False), (1, True), (20, False)]


def test_softmax_is_accurate_down_to_its_cutoff():
    scores = np.linspace(-29.9, 0, 1001, dtype=np.float32)[None]
    expected = np.exp(scores.astype(float))
    assert_allclose(softmax(scores, np.float32(1)), expected / expected.sum(), rtol=1e-5)


def test_aligned_zeros_start_at_a_cache_line():
    arrays = [aligned_zeros((size, 3), np.float32) for size in range(1, 20)]
    assert {array.ctypes.data % 64 for array in arrays} == {0}


def compiled(folder):
    (folder / "edited_formula.py").write_text(FORMULA.format(1))
    (folder / "caller.py").write_text(CALLER)
    caller = runpy.run_path(str(folder / "caller.py"), run_name="__main__")["caller"]
    del sys.modules["edited_formula"]
    return caller(0), bool(caller.stats.cache_hits)


def test_ctrl_c_is_raised_once_a_kernel_has_been_compiled(tmp_path, monkeypatch):
    def swallowing(*_):
        with suppress(KeyboardInterrupt):  # As LLVM's calls into Python do.
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(jit, "cache_folder", lambda: tmp_path)
    monkeypatch.setattr(jit._Cache, "load_overload", swallowing)
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            jit.jit(lambda x: x + 1)(1)
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, earlier)


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_cache_is_compiled_again(tmp_path, monkeypatch, damage):
    monkeypatch.setattr(jit, "cache_folder", lambda: tmp_path / "cache")
    monkeypatch.syspath_prepend(tmp_path)
    compiled(tmp_path)
    [file] = (path for path in (tmp_path / "cache").iterdir() if path.suffix != ".lock")
    damage(file)
    assert [compiled(tmp_path), compiled(tmp_path)] == [(1, False), (1, True)]


def test_a_cache_on_a_full_disk_does_not_matter(tmp_path, monkeypatch, small_disk):
    with suppress(OSError):
        (small_disk / "filler").write_bytes(bytes(1 << 20))
    monkeypatch.setattr(jit, "cache_folder", lambda: small_disk)
    monkeypatch.syspath_prepend(tmp_path)
    assert [compiled(tmp_path), compiled(tmp_path)] == [(1, False), (1, False)]


def test_kernels_use_no_avx_where_numba_turns_it_off(tmp_path):
    script = """import numpy as np, softbow
words = np.random.default_rng(0).random((300, 128))
print(*softbow.soft_assign(words[:3], words).argmax(axis=1).flat)"""
    environment = os.environ | {"NUMBA_ENABLE_AVX": "0"}
    output = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert output == "0 1 2\n"
