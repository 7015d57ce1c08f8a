import json
import os
import re
import subprocess
import sys
from pathlib import Path
from typing import ClassVar, Literal

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import softbow as package
from softbow.core.errors import InputError
from softbow.core.plugins import load_file, refresh
from softbow.runtime.cluster.target import Target
from tests.commands import read_rows, refusal, softbow
from tests.runs import BASE, computed, numbers, run, stored

pytestmark = pytest.mark.usefixtures("registries")

GUIDE = (Path(__file__).parents[2] / "docs/extending.md").read_text(encoding="utf-8")
EXAMPLES = re.search(r"```python\n(.*?)```", GUIDE, re.S)[1]
ALL_FOUR = {
    "descriptor": "pixels",
    "coding.kind": "triangle",
    "pooling": "power_mean",
    "classifier": "nearest_mean",
}
ONE = """
from typing import Literal
import numpy as np
import softbow

@softbow.register
class Mine(softbow.{base}):
    kind: Literal["mine"] = "mine"

    def {method}(self, given, *more):
        return {result}
"""
METHODS = {"Coding": "codes", "Descriptor": "descriptors", "Pooling": "pool", "Classifier": "fit"}


@pytest.fixture
def plugin(tmp_path):
    def write(code=EXAMPLES):
        (file := tmp_path / "mine.py").write_text(code)
        return file

    return write


def test_plugins_that_restate_built_in_methods_give_their_results(images, warm):
    @package.register
    class Nearest(package.Coding):
        kind: Literal["nearest"] = "nearest"

        def codes(self, values, words):
            return np.eye(len(words))[cdist(values, words).argmin(axis=1)]

    @package.register
    class Mean(package.Pooling):
        kind: Literal["mean"] = "mean"

        def pool(self, codes):
            return codes.mean(axis=0)

    sweep = {"coding": ["hard", "nearest"], "pooling.kind": ["average", "mean"]}
    first, *others = (
        arm.splits[0].decisions.read() for arm in run(images, warm, {"sweep": sweep}).arms
    )
    for decisions in others:
        np.testing.assert_allclose(decisions, first, atol=1e-3)


def test_workers_run_a_file_and_its_helper_as_this_process_does(images, tmp_path, plugin):
    (tmp_path / "my_helper.py").write_text("def positive(x):\n    return x.clip(0)\n")
    code = EXAMPLES.replace("return np.maximum(", "import my_helper; return my_helper.positive(")
    load_file(plugin(code.replace("ces, 0)", "ces)")))
    refresh()
    for name in ("mine.py", "my_helper.py"):  # As on a node that does not see the home folder.
        (tmp_path / name).unlink()
    overrides = ALL_FOUR | {"sweep": {"coding.margin": [0.9, 1.1]}}
    here = numbers(run(images, tmp_path / "a", overrides))
    assert len({decisions for _, decisions in here.values()}) == 2
    assert numbers(run(images, tmp_path / "b", overrides, target=Target(workers=1))) == here
    assert stored(tmp_path / "a") == stored(tmp_path / "b")
    sys.modules["my_helper"].positive = abs
    assert numbers(run(images, tmp_path / "a", overrides)) != here


def test_a_worker_names_the_line_at_which_a_plugin_raises(images, warm, plugin):
    load_file(plugin(ONE.format(base="Pooling", method="pool", result="1 / 0")))
    [arm] = run(images, warm, {"pooling": "mine"}, target=Target(workers=1)).arms
    assert "(mine.py, line 11) failed" in arm.splits[0].error


def test_an_edit_computes_again_just_what_depends_on_it(images, warm, plugin):
    def run_with(result):
        load_file(plugin(ONE.format(base="Pooling", method="pool", result=result)))
        return run(images, warm, {"pooling": "mine"})

    first = run_with("given.max(axis=0)")
    assert computed(run_with("given.max(axis=0)")) == {}
    edited = run_with("given.std(axis=0)")
    assert set(computed(edited)) == {"encode", "kernel", "classify"}
    assert numbers(edited) != numbers(first)


def test_a_notebook_that_redefines_a_helper_gets_new_results(images, warm):
    cell = {"__name__": "__main__"}
    exec(ONE.format(base="Pooling", method="pool", result="helper(given)"), cell)
    results = []
    for reduction in ("max", "std", "max"):
        exec(f"def helper(codes): return codes.{reduction}(axis=0)", cell)
        results.append(run(images, warm, {"pooling": "mine"}))
    assert numbers(results[0]) == numbers(results[2]) != numbers(results[1])
    assert computed(results[2]) == {}


@pytest.mark.parametrize("member", ["_p: float", "model_p", "p"])
def test_a_notebook_that_changes_an_attribute_gets_new_results(images, warm, member):
    result, found = f"(given ** self.{member.partition(':')[0]}).sum(axis=0)", []
    for value in (1, 5):
        annotated = member if ":" in member else f"{member}: ClassVar"
        code = (
            ONE.format(base="Pooling", method="pool", result=result) + f"    {annotated} = {value}"
        )
        exec(code, {"__name__": "__main__", "ClassVar": ClassVar})
        found.append(numbers(run(images, warm, {"pooling": "mine"})))
    assert found[0] != found[1]


def test_a_script_and_an_installed_package_reach_the_workers(images, tmp_path):
    (info := tmp_path / "site/theirs-1.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Name: theirs\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[softbow.methods]\ntheirs = theirs\n")
    (info.parent / "theirs.py").write_text(EXAMPLES)
    config = BASE | {"coding": "triangle", "pooling": "mine"}
    (tmp_path / "script.py").write_text(
        ONE.format(base="Pooling", method="pool", result="given.max(axis=0)")
        + f"print(*softbow.run({config}, data={str(images)!r}, workers=1).summary.status)"
    )
    environment = os.environ | {"PYTHONPATH": str(info.parent)}
    command = [sys.executable, "script.py"]
    assert subprocess.check_output(command, cwd=tmp_path, env=environment, text=True) == "ok\n"


@pytest.mark.parametrize(
    ("base", "result", "cause"),
    [
        *((base, "1 / 0", r"mine.py, line 11\) failed: ZeroDivisionError") for base in METHODS),
        ("Coding", "given", r"codes have the shape \(\d+, 128\), not \(\d+, 8\)"),
        ("Coding", "np.full((len(given), 8), np.nan)", "codes have NaN"),
        ("Coding", "-np.ones((len(given), 8))", "add: signed = True"),
        ("Coding", "None", "codes are not real numbers"),
        ("Descriptor", "np.ones((3, 4)), np.ones((2, 2))", r"positions have the shape \(2, 2\)"),
        ("Descriptor", "np.full((3, 4), np.inf), np.ones((3, 2))", "descriptors have NaN"),
        ("Descriptor", "open('absent')", "No such file"),
        ("Descriptor", "np.ones((9, 1 + int(99 * given.mean()))), np.ones((9, 2))", "elsewhere"),
        ("Pooling", "given", "pooled values have the shape"),
        ("Classifier", "given", "fit must return a dict"),
        ("Classifier", "{}", "define decide"),
    ],
)
def test_a_faulty_plugin_fails_its_arm_by_name(images, warm, plugin, base, result, cause):
    load_file(plugin(ONE.format(base=base, method=METHODS[base], result=result)))
    sound, faulty = run(images, warm, {"sweep": {"m": {"a": {}, "b": {base.lower(): "mine"}}}}).arms
    assert (sound.splits[0].error, faulty.dataset.skipped) == (None, {})
    assert re.match(f'the plug-in {base.lower()} "mine" .*{cause}', faulty.splits[0].error)


def test_a_model_names_its_plugin_and_notices_an_edit(images, tmp_path, plugin, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("c.json").write_text(json.dumps(BASE | {"coding": "triangle"}))
    assert softbow("train", images, "--config", "c.json", "--plugin", plugin()).status == 0
    del package.coding.CODINGS.kinds["triangle"]
    predict = "predict", "softbow-model", images
    assert 'needs the plug-in coding "triangle", from mine.py' in refusal(*predict)
    assert "has changed" not in softbow(*predict, "--plugin", plugin()).err
    assert all(row["label"] in row["path"] for row in read_rows("predictions.csv"))
    assert "has changed" in softbow(*predict, "--plugin", plugin(EXAMPLES + "\nx = 1\n")).err


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("x = 1", "it registers nothing"),
        ("\nimport absent", "line 2: ModuleNotFoundError"),
        (EXAMPLES.replace('"triangle"', '"soft"'), 'softbow has its own kind "soft"'),
        (EXAMPLES.replace('kind: Literal["triangle"] = "triangle"', ""), "Triangle needs a kind"),
        (EXAMPLES.replace("(softbow.Coding)", ""), "Triangle must subclass softbow.Coding"),
    ],
    ids=range(5),
)
def test_a_file_that_gives_no_method_is_refused(plugin, code, cause):
    with pytest.raises(InputError, match=cause):
        load_file(plugin(code))


def test_layers_share_one_batched_pass_and_one_resource(images, store, tmp_path):
    (weights := tmp_path / "weights").write_text("1")
    log = tmp_path / "log"

    @package.register
    class Layers(package.Descriptor):
        kind: Literal["layers"] = "layers"
        layer: int = 0
        dtype: ClassVar = np.float16
        dimensions: ClassVar = 4
        batch_size: ClassVar = 3

        def external_content(self):
            return weights.read_text()

        def load_resource(self):
            with log.open("a") as file:
                print("load", file=file)
            return float(weights.read_text())

        def shared_pass(self):
            return self.model_copy(update={"layer": 0})

        def expected_count(self, width, height):
            return 9

        def describe_batch(self, images, outputs):
            with log.open("a") as file:
                print(len(images), file=file)
            return super().describe_batch(images, outputs)

        def descriptors(self, image):
            return self.resource() * image[self.layer :][:9, :4], np.ones((9, 2))

    overrides = {"descriptor": "layers", "sweep": {"descriptor.layer": [1, 2]}}
    first = numbers(run(images, store, overrides))
    lines = log.read_text().split()
    batches = [int(line) for line in lines if line != "load"]
    assert (lines.count("load"), sum(batches), max(batches) > 1) == (1, 18, True)
    weights.write_text("3")
    assert numbers(run(images, store, overrides)) != first
