import runpy
import sys

import numpy as np
from numpy.testing import assert_allclose

from softbow.core import jit
from softbow.core.vector_math import aligned_zeros, softmax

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
