"""The version of everything whose values are stored."""

from softbow.classifiers.kernels import KERNELS
from softbow.config.schema import FAMILIES
from softbow.datasets.readers.reader import Reader
from softbow.descriptors.transform import Transform


def versions():
    found = {"reader": Reader, "transform": Transform}
    found |= {f"kernel {name}": kernel for name, kernel in KERNELS.items()}
    for family in ("descriptor", "codebook", "coding", "pooling", "classifier"):
        found |= {f"{family} {kind}": method for kind, method in FAMILIES[family].kinds.items()}
    del found["descriptor network"]  # It needs torch. tests/descriptors/test_network.py holds it.
    return {name: method.version for name, method in found.items()}
