"""Write the tests' fixtures again, each with the softbow of the commit that it stands for.

    python scripts/make_fixtures.py OUT [FIXTURE ...]

OUT is a new folder with the layout of tests/fixtures. Paths and times in it differ from those of
the committed fixtures, and on another kind of CPU so do the learned words. The newest recording is
of today's code: see tests/golden/recording.py.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]


class Fixture(NamedTuple):
    softbow: str
    """The commit that writes it."""
    recorder: list[str]
    """A module of tests/golden, and its arguments before the path to write."""
    tests: str | None = None
    """The commit to take the recorder from, if that reaches into the softbow of its time."""


FIXTURES = {
    "model-format-1": Fixture("3b380bf", ["releases", "small_model"]),
    "released_kda.tar.xz": Fixture("3b380bf", ["releases", "kda"]),
    "released_calibrated.tar.xz": Fixture("1bc39d9", ["releases", "calibrated"]),
    "recordings/01.tar.xz": Fixture("3b380bf", ["recording"], "9b978ec"),
    "recordings/02.tar.xz": Fixture("23a0fa4", ["recording"], "23a0fa4"),
    "recordings/03.tar.xz": Fixture("2ebb44c", ["recording"], "2ebb44c"),
    "recordings/04.tar.xz": Fixture("1bc39d9", ["recording"], "1bc39d9"),
}


def check_out(commit, folder, *paths):
    archive = subprocess.check_output(["git", "archive", commit, *paths], cwd=ROOT)
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)


def make(fixture, out):
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        check_out(fixture.softbow, folder, "pipeline", "configs")
        if fixture.tests:
            check_out(fixture.tests, folder, "tests")
        path = os.pathsep.join([f"{folder}/pipeline", folder if fixture.tests else str(ROOT)])
        module, *arguments = fixture.recorder
        command = [sys.executable, "-P", "-m", f"tests.golden.{module}", *arguments, out]
        subprocess.run(command, env=os.environ | {"PYTHONPATH": path}, check=True)


if __name__ == "__main__":
    if not sys.argv[1:] or not FIXTURES.keys() >= {*sys.argv[2:]}:
        sys.exit(f"{__doc__}\nThe fixtures are: {', '.join(FIXTURES)}.")
    for name in sys.argv[2:] or FIXTURES:
        make(FIXTURES[name], Path(sys.argv[1], name).absolute())
