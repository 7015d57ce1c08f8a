import multiprocessing
import subprocess
import sys
import time

import pytest

from softbow.runtime.forks import in_background

SCRIPT = """
import sys
from pathlib import Path

import softbow
from softbow.codebooks import codes, mixture
from softbow.pooling import normalization
from softbow.runtime.compiling import compile_later_kernels

kernels = codes._add_moments, codes._add_sorted_moments, codes._weighted_words
kernels += normalization._normalize_rows, mixture.likely_components
compile_later_kernels()
print([len(kernel.signatures) for kernel in kernels])
paths = sorted(Path(sys.argv[1]).glob("*/*"))
labels = [path.parent.name for path in paths]
softbow.BagOfWords("presets/accurate").fit(paths, labels).save("model")
softbow.load("model").explain(paths[0])
print([len(kernel.signatures) for kernel in kernels])
"""


def test_what_is_compiled_ahead_is_what_the_default_preset_calls(images, tmp_path):
    output = subprocess.check_output([sys.executable, "-c", SCRIPT, images], cwd=tmp_path)
    assert output.splitlines() == [b"[1, 1, 1, 1, 1]"] * 2


@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
def test_work_in_a_fork_runs_meanwhile_and_is_not_waited_for():
    began, before = multiprocessing.Event(), set(multiprocessing.active_children())
    with in_background(lambda: (began.set(), time.sleep(3600))):
        assert began.wait(60)
    assert set(multiprocessing.active_children()) <= before
