import os
from pathlib import Path

import numpy as np
import pytest


@pytest.fixture(scope="session")
def data():
    """The folder of real datasets."""
    if not os.environ.get("SOFTBOW_DATA"):
        pytest.skip("SOFTBOW_DATA is not set")
    return Path(os.environ["SOFTBOW_DATA"]).resolve()


@pytest.fixture
def rng():
    return np.random.default_rng(0)
