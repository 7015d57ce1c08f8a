import pytest
import yaml

from softbow.config.document import document_of
from softbow.config.loading import load_config
from softbow.core.errors import InputError


@pytest.fixture
def load(tmp_path):
    """Load YAML text from a file, with a dataset path unless `data` says otherwise."""

    def load(text, *overrides, data="/data"):
        (file := tmp_path / "scene.yaml").write_text(text, encoding="utf-8")
        return load_config(file, data=data, overrides=overrides)

    return load


@pytest.fixture
def refusal(load, tmp_path):
    """The one line that a config is refused with."""

    def refusal(*arguments, **keywords):
        with pytest.raises(InputError) as caught:
            load(*arguments, **keywords)
        assert "\n" not in str(caught.value)
        return str(caught.value).removeprefix(f"{tmp_path}/")

    return refusal


@pytest.fixture
def run_again(tmp_path):
    """Write a sweep's document to another folder, as a run does, and load it from there."""

    def run_again(sweep, *overrides):
        (folder := tmp_path / "results").mkdir(exist_ok=True)
        dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
        text = yaml.dump(document_of(sweep), Dumper=dumper, sort_keys=False, allow_unicode=True)
        (folder / "config.yaml").write_text(text, encoding="utf-8")
        return load_config(folder / "config.yaml", overrides=overrides)

    return run_again
