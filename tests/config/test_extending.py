import pytest
import yaml

from softbow.config.loading import load_config
from softbow.config.shipped import shipped_configs
from softbow.core.errors import InputError
from tests.commands import refusal, softbow


@pytest.mark.parametrize(
    "overrides",
    [
        {"coding": {"neighbors": 10}},
        {"coding": {"kind": "llc"}},
        {"coding.sigma": "auto"},
        {"codebook.size": 64, "dataset": {"max_side": 100}},
        {"channels.color.codebook.size": 8},
    ],
    ids=str,
)
def test_extending_a_config_equals_overriding_it(overrides, tmp_path):
    base = "presets/fast" if "channels" in str(overrides) else "liu2011/scene15"
    extended = load_config({"extends": base, **overrides}, data=tmp_path).arm(None)
    overridden = load_config(base, data=tmp_path, overrides=overrides).arm(None)
    assert extended.settings == overridden.settings
    assert extended.settings != load_config(base, data=tmp_path).arm(None).settings


def test_each_files_paths_start_from_its_own_folder(tmp_path):
    (tmp_path / "lab").mkdir()
    (tmp_path / "lab/base.yaml").write_text("dataset: {path: photos}\nseed: 3")
    (tmp_path / "mine.yaml").write_text("extends: lab/base.yaml\nseed: 4")
    arm = load_config(tmp_path / "mine.yaml").arm(None)
    assert (arm.dataset.path, arm.seed) == (str(tmp_path / "lab/photos"), 4)


@pytest.mark.parametrize(
    ("name", "cause"),
    [("mine.yaml", "circle"), ("presets/fats", "presets/fast"), ("[a]", "one file")],
)
def test_a_base_that_cannot_be_used_is_refused(tmp_path, name, cause):
    (tmp_path / "mine.yaml").write_text(f"extends: {name}")
    with pytest.raises(InputError, match=f"extends: .*{cause}"):
        load_config(tmp_path / "mine.yaml")


def test_configs_lists_every_shipped_one_and_prints_one_by_name():
    listed = softbow("configs").out
    assert all(name in listed for name in shipped_configs())
    assert yaml.safe_load(softbow("configs", "liu2011/scene15").out)["coding"]["beta"] == 10
    assert "liu2011/scene15" in refusal("configs", "liu2011/scene51")
