"""The commands and the code of the guides, run as they are written."""

import re
import shlex
from pathlib import Path

import pytest
from PIL import Image
from sklearn.metrics.pairwise import cosine_similarity

from softbow import load
from softbow.datasets.demo import PICTURES, crops
from tests.commands import no_workers, read_rows, softbow

DOCS = Path(__file__).parents[1] / "docs"


def follow(guide):
    names = {}
    text = (DOCS / guide).read_text(encoding="utf-8")
    for lead, language, block in re.findall(r"([^\n]*)\n\n```(\w+)\n(.*?)```", text, re.S):
        if language == "sh":
            for line in block.splitlines():
                program, *args = shlex.split(line)
                ended = softbow(*args)
                assert (program, ended.status) == ("softbow", 0), (line, ended)
        elif saved := re.search(r"`(\w+\.(py|yaml))`", lead):
            Path(saved[1]).write_text(block)
        elif language == "python":
            with no_workers():
                exec(block, names)
    return names


@pytest.mark.usefixtures("registries")
def test_the_guides_lead_from_a_folder_to_right_answers(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("SOFTBOW_STORE", raising=False)
    Path("new-photos").mkdir()
    for label in ("brick", "grass"):
        Path("photos", label).mkdir(parents=True)
        for number, crop in enumerate(crops(PICTURES[label](), "train", 10)):
            Image.fromarray(crop).save(f"photos/{label}/{number}.png")
        for number, crop in enumerate(crops(PICTURES[label](), "test", 2)):
            Image.fromarray(crop).save(f"new-photos/{label}{number}.jpg")

    follow("walkthrough.md")
    assert [row["label"] for row in read_rows("predictions.csv")] == ["brick"] * 2 + ["grass"] * 2
    similar = dict(map(str.split, capsys.readouterr().out.splitlines()))
    paths = sorted(map(str, Path("photos").glob("*/*")))
    signatures = load("model").transform(paths)
    cosines = dict(zip(paths[1:], cosine_similarity(signatures)[0, 1:], strict=True))
    assert list(similar) == sorted(cosines, key=cosines.get, reverse=True)[:5]

    names = follow("python.md")
    assert names["search"].predict(paths).tolist() == ["brick"] * 10 + ["grass"] * 10
    assert names["codes"].shape == (81, 41)

    follow("extending.md")
    labels = [row["label"] for row in read_rows("my-predictions.csv")]
    assert labels == ["brick"] * 2 + ["grass"] * 2
