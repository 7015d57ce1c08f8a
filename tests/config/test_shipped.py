import pytest

from softbow.config import shipped
from softbow.config.loading import load_config
from softbow.config.shipped import shipped_configs
from softbow.core.errors import InputError

NAMES = list(shipped_configs())


@pytest.fixture(autouse=True)
def data_folder(monkeypatch):
    monkeypatch.setenv("SOFTBOW_DATA", "/data")


@pytest.mark.parametrize("name", NAMES)
def test_a_shipped_config_loads_and_its_document_runs_again(name, run_again):
    sweep = load_config(name, data=None if "2011/" in name else "/mine")
    again = run_again(sweep)
    assert (again.arms, again.report.title, again.report.rows) == (
        sweep.arms,
        name,
        sweep.report.rows,
    )
    fit_on = {"demo": "train", "presets": "auto"}.get(name.partition("/")[0], "all")
    assert {c.codebook.fit_on for arm in sweep.arms for c in arm.channels} == {fit_on}
    assert len({(arm.dataset, arm.channels, arm.classifier) for arm in sweep.arms}) == len(
        sweep.arms
    )


@pytest.mark.parametrize(
    ("name", "side", "train", "test"),
    [("scene15", 300, 100, None), ("caltech101", 300, 30, None), ("uiuc8", 400, 70, 60)],
)
def test_lius_configs_hold_the_papers_protocol(name, side, train, test):
    arm = load_config(f"liu2011/{name}").arm(None)
    (channel,), dataset, splits = arm.channels, arm.dataset, arm.dataset.splits
    assert (dataset.path, dataset.max_side) == (f"/data/{name}", side)
    assert (splits.train, splits.test, splits.repeats) == (train, test, 10)
    assert (channel.descriptor.patch, channel.descriptor.step) == (16, 8)
    assert (channel.codebook.size, channel.coding.neighbors, channel.coding.beta) == (1000, 5, 10)
    assert (channel.pooling.kind, channel.pooling.pyramid) == ("max", (1, 2, 4))
    assert (arm.classifier.kind, channel.kernel) == ("svm", "linear")
    table = load_config(f"liu2011/{name}-codings").arms
    column = load_config("liu2011/all", overrides={"dataset": dataset.name}).arms
    assert (table[0].settings, table[0].published) == (arm.settings, arm.published)
    assert [(a.settings, a.published) for a in column] == [(a.settings, a.published) for a in table]


def test_an_unknown_name_suggests_and_lists():
    with pytest.raises(InputError, match=r'Did you mean "liu2011/scene15"\?.*presets/fast'):
        load_config("scene15")


def test_a_folder_of_the_same_name_does_not_hide_a_shipped_config(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "demo").mkdir()
    assert load_config("demo", data="demo").file == shipped_configs()["demo"]
    with pytest.raises(InputError, match=r"is a folder.*--data"):
        load_config(tmp_path)


def test_configs_inside_the_package_come_first(tmp_path, monkeypatch):
    (tmp_path / "configs/a").mkdir(parents=True)
    (file := tmp_path / "configs/a/b.yaml").touch()
    monkeypatch.setattr(shipped, "PACKAGE", tmp_path)
    assert shipped_configs() == {"a/b": file}
