"""Time each stage beside its peer on Scene-15, and print a Markdown table.

    SOFTBOW_DATA=... python -m benchmarks.bench [ROW ...] [--quick]

Needs faiss-cpu and VLFeat's shared library (Debian: libvlfeat1). Run it on an idle machine.
"""

import argparse
import os
import platform
from importlib.metadata import version
from pathlib import Path

from llvmlite.binding import get_host_cpu_name
from threadpoolctl import threadpool_limits

from benchmarks import stages, vlfeat
from benchmarks.peer_pipeline import tune_faiss
from benchmarks.svm import svm
from benchmarks.timing import HEADER, product_peak
from benchmarks.whole_run import whole
from benchmarks.workload import Workload
from softbow.neighbors.scan import integer_sums

ROWS = {
    rows.__name__: rows
    for rows in (
        stages.sift,
        stages.nearest,
        stages.all_words,
        stages.kmeans,
        stages.codings,
        stages.sparse,
        stages.aggregates,
        stages.chi2,
        svm,
        whole,
    )
}
PACKAGES = ("softbow", "numpy", "numba", "faiss-cpu", "scikit-learn")


def cpu_name():
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return f"{names[0] if names else platform.processor()} ({get_host_cpu_name()})"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"of {', '.join(ROWS)}; default all")
    parser.add_argument("--quick", action="store_true", help="a tiny size, to see that it runs")
    options = parser.parse_args()
    if unknown := set(options.rows) - set(ROWS):
        parser.error(f"no row is named {min(unknown)}. Choose from: {', '.join(ROWS)}.")
    work = Workload(Path(os.environ.get("SOFTBOW_DATA", ""), "scene15").resolve(), options.quick)
    if not any(work.folder.glob("*/*.jpg")):
        parser.error("$SOFTBOW_DATA/scene15 has no images. Set SOFTBOW_DATA.")
    try:
        vlfeat.library()
    except OSError:
        parser.error("cannot load libvl.so.1. Install VLFeat (Debian: libvlfeat1).")

    tune_faiss()
    with threadpool_limits(1):
        peak, sums = product_peak(1024), integer_sums()
        print(f"{cpu_name()}, {os.cpu_count()} CPUs.", end=" ")
        print(f"Byte products are summed in {sums.__name__}." if sums else "No byte products.")
        print(f"One core's float32 matrix product peaks at {peak / 1e9:.0f} GFLOP/s.")
        print(", ".join(f"{name} {version(name)}" for name in PACKAGES) + ".")
        print("A quick run: its figures mean nothing.\n" * options.quick)
        print(HEADER)
        for name in options.rows or ROWS:
            for row in ROWS[name](work):
                print(row.markdown(peak), flush=True)


if __name__ == "__main__":
    main()
