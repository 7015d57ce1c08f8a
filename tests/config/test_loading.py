from pathlib import Path

import numpy as np
import pytest

from softbow.config.loading import load_config
from softbow.core.errors import InputError
from softbow.datasets.splits import Given, PerClass


def channel(sweep):
    (only,) = sweep.arm(None).channels
    return only


def test_a_path_is_the_only_key_without_a_default(refusal):
    sweep = load_config({"dataset": {"path": "/data"}})
    assert (sweep.arm(None).name, list(sweep.axes), sweep.limits.signature_disk) == (
        "default",
        [],
        20e9,
    )
    assert (channel(sweep).name, channel(sweep).coding.sigma) == ("", "auto")
    assert "dataset.path: is missing" in refusal("seed: 1", data=None)


def test_numbers_in_any_spelling_give_equal_settings(load):
    text = "coding: {{kind: llc, lambda: {}}}\nclassifier: {{C: {}}}\ncodebook: {{sample: {}}}"
    short, long = load(text.format("1e-4", "1e3", "1e5")), load(text.format(0.0001, 1000, 100000))
    assert repr(short.arms[0].settings) == repr(long.arms[0].settings)
    assert short.arms[0].settings["coding"]["lambda"] == 0.0001


def test_classes_and_labels_that_look_like_other_types_stay_text(load, run_again):
    names = ["no", "NA", "null", "007", "1.0", "1e3"]
    labels = ", ".join(f"{name}: {{}}" for name in names)
    sweep = load(
        f"dataset: {{name: 1e3, classes: [{', '.join(names)}]}}\nsweep: {{x: {{{labels}}}}}"
    )
    for arms in (sweep.arms, run_again(sweep).arms):
        assert [arm.name for arm in arms] == list(arms[0].dataset.classes) == names
        assert arms[0].dataset.name == "1e3"


def test_python_values_equal_their_yaml(load):
    config = {
        "dataset": {"path": Path("/data"), "classes": np.array([1, 2]), "max_side": None},
        "descriptor": {"patch": (16, np.int64(24))},
        "transform": {"root": np.True_, "xy": np.float32(0.1)},
        "sweep": {"codebook.size": range(8, 10), "coding.beta": np.array([0.1], np.float32)},
    }
    text = """
    dataset: {classes: [1, 2]}
    descriptor: {patch: [16, 24]}
    transform: {root: yes, xy: .1}
    sweep: {codebook.size: [8, 9], coding.beta: [0.1]}
    """
    assert load_config(config).arms == load(text).arms


def test_a_dict_that_contains_itself_is_refused():
    config = {}
    config["coding"] = config
    with pytest.raises(InputError, match="levels of nesting"):
        load_config(config)


def test_paths_start_from_where_they_were_written(load, tmp_path, monkeypatch, run_again):
    (work := tmp_path / "work").mkdir()
    monkeypatch.chdir(work)
    monkeypatch.setenv("HOME", "/home/me")
    monkeypatch.setenv("NEAR", "../near")
    text = """
    dataset: {kind: table, path: items.csv, root: ~/images, splits: {train: a.txt, test: b.txt}}
    codebook: {kind: file, path: "${NEAR}/words.npy"}
    """
    sweep = load(text, "dataset.splits.test=c.txt", data=None)
    dataset = sweep.arms[0].dataset
    assert (dataset.path, dataset.root) == (f"{tmp_path}/items.csv", "/home/me/images")
    assert dataset.splits == Given(train=f"{tmp_path}/a.txt", test=f"{work}/c.txt")
    assert channel(sweep).codebook.path == f"{tmp_path}/near/words.npy"
    assert load(text, data="mine.csv").arms[0].dataset.path == f"{work}/mine.csv"
    monkeypatch.chdir("/")
    monkeypatch.delenv("NEAR")
    assert run_again(sweep).arms == sweep.arms


def test_an_unset_variable_matters_only_if_its_path_is_used(load, refusal, monkeypatch):
    monkeypatch.delenv("NOWHERE", raising=False)
    text = "dataset:\n  path: ${NOWHERE}/scenes"
    assert load(text, data="/mine").arms[0].dataset.path == "/mine"
    assert refusal(text, data=None) == (
        "scene.yaml: dataset.path: the variable NOWHERE is not set. Set it, or give --data."
    )


def test_a_folder_with_a_dollar_in_its_name_is_taken_as_it_is(load, tmp_path):
    (folder := tmp_path / "a$HOME${b}").mkdir()
    assert load("seed: 0", data=folder).arms[0].dataset.path == str(folder)


def test_the_keys_of_splits_imply_their_kind(load):
    sweep = load("dataset: {splits: {train: 5, test: null}}", "dataset.splits.repeats=2")
    assert sweep.arms[0].dataset.splits == PerClass(train=5, repeats=2)


@pytest.mark.parametrize(
    ("text", "codebook"),
    [
        ("coding: fisher", ("gmm", 256, "diagonal")),
        ("coding: fisher\ncodebook: {size: 8}", ("gmm", 8, "diagonal")),
        ("coding: gmm", ("gmm", 1000, "spherical")),
        ("coding: vlad\ncodebook: random", ("random", 1000, None)),
    ],
)
def test_a_codebook_with_no_kind_follows_the_coding(load, text, codebook):
    found = channel(load(text)).codebook
    assert (found.kind, found.size, found.covariance_form()) == codebook


def test_an_aggregating_coding_averages_and_keeps_the_poolings_keys(load):
    pooling = channel(load("coding: vlad\npooling: {kind: max, pyramid: [1, 3x1]}")).pooling
    assert (pooling.kind, pooling.pyramid) == ("average", (1, "3x1"))


def test_sizes_take_units_and_a_bare_kind_is_a_section(load):
    sweep = load("signature_disk: 5 GB\nclassifier: none")
    assert (sweep.limits.signature_disk, sweep.arms[0].classifier.kind) == (5 * 10**9, "none")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("coding: {neighbours: 5}", 'coding.neighbours: unknown key. Did you mean "neighbors"?'),
        ("coding: {kind: hard, beta: 5}", "coding.beta: unknown key. It belongs to kind soft"),
        ("codebook: {covariance: shared}", "codebook.covariance: unknown key for kind kmeans"),
        ("codebok: {size: 5}", 'codebok: unknown key. Did you mean "codebook"?'),
        ("sweeps: {}", 'sweeps: unknown key. Did you mean "sweep"?'),
        ("size: 5", 'size: unknown key. Did you mean "codebook.size"?'),
        ("codebook: {size:5}", "codebook.size:5: unknown key. Write a key and its value as"),
        ("codebook: {size: 1,000}", "codebook.000: unknown key. Inside braces a comma"),
        ("coding: {kind: Soft}", 'coding.kind: unknown kind "Soft". Did you mean "soft"?'),
        ("coding: [soft, hard]", "coding: expected a mapping"),
        ("codebook: {size: many}", 'codebook.size: is "many", but must be a whole number.'),
        ("codebook: {size: 0}", 'codebook.size: is "0", but must be greater than 0.'),
        ("codebook: {size: }", "codebook.size: has no value"),
        ("codebook: file", "codebook.path: has no value"),
        ("classifier: {C: nan}", 'classifier.C: is "nan", but must be a finite number or'),
        ("pooling: {pyramid: [1, 0]}", 'pooling.pyramid: "0" is not a level'),
        ("dataset: {splits: {folds: 1}}", 'dataset.splits.folds: is "1"'),
        ("coding: {sigma: 1, beta: 2}", "coding.beta: both sigma and beta are given"),
        ("seed: -1", 'seed: is "-1"'),
        ("seed.x: 1", "seed.x: unknown key"),
        ("signature_disk: lots", 'signature_disk: is "lots", but must be a size such as 5 GB.'),
        ("- a", "expected keys such as"),
        ("channels: [{name: a}, {name: a}]", 'channels: two channels are named "a"'),
        ("channels: [{kernel: chi2}]", "channels: channel 1 needs a name"),
        ("channels: [{name: a, classifier: kda}]", "channels.a.classifier: unknown key"),
        ("channels: [{name: a, kernel: rbf}]", 'channels.a.kernel: is "rbf"'),
        ("sweep: {coding.neighbours: [1]}", "sweep: coding.neighbours: unknown key. Did you"),
        ("sweep: {m: {A: {coding: {betta: 1}}}}", "sweep.m.A: coding.betta: unknown key"),
        ("coding: hard\nsweep: {coding.beta: [1]}", "sweep: coding.beta: unknown key for kind"),
        ("sweep: {codebook.size: []}", "sweep.codebook.size: expected a list"),
        (
            "sweep: {codebook.size: 8}",
            "sweep.codebook.size: expected a list of values, such as [8]",
        ),
        ("sweep: {codebook: {size: [8]}}", "sweep.codebook.size: a label takes overrides"),
        ("sweep: {seed: [1, 1]}", "sweep.seed: 1 is listed twice"),
        ("sweep: {coding.beta: [1], coding.sigma: [1]}", "sweep: has both coding.beta and"),
        ("sweep: {x: {'a, b': , a: }, y: {c: , 'b, c': }}", 'sweep: two arms are named "a, b, c"'),
        ("sweep: {seed: [1]}\nreport: {rows: sed}", 'report.rows: sweep has no axis "sed". Did'),
        ("report: {published: {Soft: 1}}", 'report.published: no arm is named "Soft"'),
        ("report: {metrik: map}", 'report.metrik: unknown key. Did you mean "metric"?'),
        ("arms: {Soft: {seed: 1}}", 'arms: no arm is named "Soft"'),
    ],
)
def test_a_mistake_is_named_with_its_place(refusal, text, message):
    assert refusal(text).startswith(f"scene.yaml: {message}")


@pytest.mark.parametrize(
    ("text", "keys"),
    [
        ("coding: fisher\ncodebook: kmeans", ["coding.kind", "codebook.kind"]),
        ("coding: {sigma: codebook}\ncodebook: gmm", ["coding.sigma", "codebook.covariance"]),
        ("coding: vlad\npooling: mix_order", ["coding.kind", "pooling.kind"]),
        ("coding: llc\npooling: {kind: presence, signed: magnitude}", ["coding.k", "pooling.k"]),
        ("coding: llc\nclassifier: {kernel: chi2}", ["coding.kind", "classifier.kernel"]),
        ("coding: sparse\npooling: {feature_map: chi2}", ["coding.kind", "pooling.feature_map"]),
        (
            "coding: fisher\npooling: {signed: magnitude}\nclassifier: {kernel: intersection}",
            ["coding.kind", "classifier.kernel"],
        ),
        (
            "pooling: {feature_map: chi2}\nclassifier: {kernel: chi2}",
            ["pooling.feature_map", "classifier.kernel"],
        ),
        (
            "classifier: linear\nchannels: [{name: a, kernel: chi2}]",
            ['channel "a"', "kernel is chi2", "classifier.kind"],
        ),
        (
            "pooling: presence\nsweep: {method: {Soft: {}, LLC: {coding: llc}}}",
            ['arm "LLC"', "coding.kind", "pooling.kind"],
        ),
    ],
)
def test_sections_that_cannot_run_together_are_refused_by_both_keys(refusal, text, keys):
    message = refusal(text)
    assert [key for key in keys if key in message] == keys


@pytest.mark.parametrize(
    "text",
    [
        "coding: llc\npooling: {signed: positive}\nclassifier: {kernel: chi2}",
        "coding: {sigma: codebook}\ncodebook: {kind: gmm, covariance: shared}",
        "coding: fisher\ncodebook: {kind: file, path: model}",
    ],
)
def test_the_mends_of_conflicts_are_accepted(load, text):
    assert len(load(text).arms) == 1


def test_too_many_arms_are_refused_before_any_is_made(load, refusal):
    axes = ", ".join(f"axis{n}: {{a: {{}}, b: {{}}}}" for n in range(40))
    assert "has 1,099,511,627,776 arms, and max_arms is 10,000" in refusal(f"sweep: {{{axes}}}")
    assert "has 3 arms" in refusal("max_arms: 2\nsweep: {seed: [1, 2, 3]}")
    assert len(load("max_arms: 2\nsweep: {seed: [1, 2, 3]}", "max_arms=3").arms) == 3
