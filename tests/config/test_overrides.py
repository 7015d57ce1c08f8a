import pytest

from softbow.config.document import document_of
from softbow.core.errors import InputError

SWEEP = """
codebook: {kind: kmeans, size: 1000, steps: 7}
coding: {kind: soft, neighbors: 3, sigma: 0.2}
sweep:
  codebook.size: [8, 16]
  method:
    Hard: {coding: {kind: hard}}
    Soft: {coding.neighbors: all, coding.beta: 30}
    Mix-order: {pooling.kind: mix_order, pooling.orders: 4}
report:
  rows: method
  columns: codebook.size
  published: {"codebook.size=8, Soft": 81.10}
"""
CHANNELS = """
codebook: {size: 50, fit_on: all}
coding: {sigma: 0.2}
classifier: {kernel: chi2}
channels:
  - {name: shape}
  - {name: color, descriptor: color_moments, codebook.size: 20, coding.beta: 5, kernel: linear}
"""


def values(sweep, section, key):
    """The value in each channel of each arm, or "-" where its kind has no such key."""
    return [getattr(getattr(c, section), key, "-") for arm in sweep.arms for c in arm.channels]


def test_a_sweep_is_the_product_of_its_axes_in_order(load):
    sweep = load(SWEEP)
    assert list(sweep.axes) == ["codebook.size", "method"]
    assert sweep.arms[4].axes == {"codebook.size": "16", "method": "Soft"}
    assert sweep.arms[4].name == "codebook.size=16, Soft"
    assert values(sweep, "codebook", "size") == [8, 8, 8, 16, 16, 16]
    assert values(sweep, "coding", "neighbors") == ["-", "all", 3] * 2
    assert values(sweep, "coding", "sigma") == ["-", None, 0.2] * 2
    assert [arm.published for arm in sweep.arms] == [None, "81.10", None, None, None, None]


def test_a_mapping_with_kind_replaces_and_one_without_merges(load):
    text = "codebook: {size: 8, steps: 7}"
    assert values(load(text, "codebook={kind: kmeans}"), "codebook", "size") == [1000]
    assert values(load(text, "codebook={steps: 2}"), "codebook", "size") == [8]


def test_dotted_keys_apply_last_whichever_axis_comes_first(load):
    sweep = load("sweep: {codebook.size: [8], words: {Mixture: {codebook: {kind: gmm, size: 9}}}}")
    assert values(sweep, "codebook", "size") == [8]
    assert values(load("seed: 0", "coding.beta=2", "coding=vlad"), "coding", "beta") == [2]


def test_a_dotted_kind_keeps_the_keys_that_mean_the_same(load):
    sweep = load("coding: {neighbors: 3, sigma: auto}\nsweep: {coding.kind: [hard, llc, vlad]}")
    assert values(sweep, "coding", "neighbors") == ["-", 3, 3]
    assert values(sweep, "coding", "sigma") == ["-", 0.15, "auto"]


def test_beta_and_sigma_clear_each_other_but_not_side_by_side(load, refusal):
    assert values(load("coding: {beta: 3}", "coding.sigma=auto"), "coding", "beta") == [None]
    assert values(load("coding: {beta: 3}", "coding.sigma=null"), "coding", "beta") == [3]
    assert "both sigma and beta" in refusal("seed: 0", "coding.sigma=1", "coding.beta=1")


def test_a_beta_that_a_kind_lacks_leaves_its_sigma(load):
    text = "sweep: {m: {A: {}, B: {coding: {kind: llc, sigma: 0.5}}}, coding.beta: [1]}"
    assert values(load(text), "coding", "sigma") == [None, 0.5]


def test_set_wins_over_labels_and_skips_kinds_that_lack_the_key(load):
    assert values(load(SWEEP, "coding.neighbors=9"), "coding", "neighbors") == ["-", 9, 9] * 2
    assert values(load(SWEEP, "coding.kind=hard"), "coding", "kind") == ["hard"] * 6


@pytest.mark.parametrize("text", ["codebook.size=64", "codebook={size: 64}"])
def test_set_pins_a_listed_axis(load, text):
    sweep = load(SWEEP, text)
    assert values(sweep, "codebook", "size") == [64] * 3
    assert {arm.axes["codebook.size"] for arm in sweep.arms} == {"64"}


def test_set_drops_an_axis_that_it_leaves_without_effect(load):
    assert list(load("sweep: {coding.beta: [1, 2]}", "coding.sigma=auto").axes) == []
    sweep = load(SWEEP, "codebook=random")
    assert (list(sweep.axes), sweep.report.rows, sweep.report.columns) == (
        ["method"],
        "method",
        None,
    )


def test_set_keeps_chosen_labels_and_adds_axes(load):
    sweep = load(SWEEP, "method=[Soft, Hard]", "sweep.codebook.size=[8]", "sweep.seed=[1, 2]")
    assert [(arm.axes["method"], arm.seed) for arm in sweep.arms] == [
        *(("Hard", 1), ("Hard", 2), ("Soft", 1), ("Soft", 2))
    ]
    assert load(SWEEP, "method=Soft").arms == load(SWEEP).arms[1::3]
    assert load(SWEEP, "sweep=null").arm(None).name == "default"


def test_choosing_a_label_does_not_make_a_swept_key_unknown(load, run_again):
    text = "sweep: {m: {Hard: {coding: hard}, Soft: {}}, coding.beta: [1, 2]}"
    assert run_again(load(text, "m=Hard")).arms == load(text).arms[:2]


@pytest.mark.parametrize(
    ("text", "override", "message"),
    [
        (SWEEP, "method=Sofft", 'method: the axis has no label "Sofft". Did you mean "Soft"?'),
        (SWEEP, "codebook.size", '"codebook.size" is not KEY=VALUE'),
        (SWEEP, "codebook.sise=1", 'codebook.sise: unknown key. Did you mean "size"?'),
        (SWEEP, "coding.lambda=1", "coding.lambda: unknown key for kind hard. It belongs to"),
        (SWEEP, "codebook.size=x", 'codebook.size: is "x"'),
        (SWEEP, "pooling.pyramid=[1, 2", "pooling.pyramid: line"),
        (CHANNELS, "channels.colour.kernel=chi2", "channels.colour.kernel: no channel has"),
        ("channels: [{name: a, codebook.size: 4}]", "codebook.size=8", "codebook.size: has no eff"),
    ],
)
def test_a_mistake_in_set_is_named(refusal, text, override, message):
    assert refusal(text, override).startswith(f"--set: {message}")


def test_channels_inherit_what_they_do_not_override(load):
    sweep = load(CHANNELS, "codebook.size=60")
    assert values(sweep, "codebook", "size") == [60, 20]
    assert values(sweep, "codebook", "fit_on") == ["all", "all"]
    assert values(sweep, "coding", "sigma") == [0.2, None]
    assert [(c.name, c.kernel) for c in sweep.arms[0].channels] == [
        *(("shape", "chi2"), ("color", "linear"))
    ]
    assert values(load(CHANNELS, "channels.color.codebook.size=4"), "codebook", "size") == [50, 4]


def test_a_document_takes_overrides_as_its_config_does(load, run_again):
    overrides = "codebook.size=60", "pooling.norm=l1"
    assert run_again(load(CHANNELS), *overrides).arms == load(CHANNELS, *overrides).arms


def test_an_arms_own_overrides_survive_changes_to_the_axes(load):
    text = SWEEP + 'arms: {"codebook.size=8, Soft": {coding.beta: 1, seed: 5}}'
    assert values(load(text), "coding", "beta") == ["-", 1, None, "-", 30, None]
    changed = load(text, "codebook.size=4", "method=Soft", "sweep.seed=[2, 3]")
    assert values(changed, "coding", "beta") == [1, 1]
    assert [arm.seed for arm in changed.arms] == [2, 3]


def test_a_document_keeps_listed_and_named_axes_apart(load):
    sweep = document_of(load(SWEEP, "sweep.classifier.C=[1e-3, 0.5, 10, auto]"))["sweep"]
    assert sweep["codebook.size"] == [8, 16]
    assert sweep["classifier.C"] == ["1e-3", 0.5, 10, "auto"]
    assert list(sweep["method"]) == ["Hard", "Soft", "Mix-order"]


def test_one_arm_is_chosen_by_name(load, run_again):
    sweep = load(SWEEP)
    only = sweep.only("codebook.size=8, Soft")
    assert only.arms == run_again(only).arms == [sweep.arms[1]]
    with pytest.raises(InputError, match=r'has 6 arms.*--arm one of: "codebook.size=8, Hard"'):
        sweep.arm(None)
    with pytest.raises(InputError, match='has no arm "Soft"'):
        sweep.arm("Soft")
