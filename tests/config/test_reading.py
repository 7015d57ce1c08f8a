import subprocess
import sys
import tracemalloc

import pytest
import yaml

from softbow.config import reading
from softbow.config.reading import read_value, read_yaml
from softbow.core.errors import InputError

CLEAN = "dataset:\n  path: scènes\n  classes: [no, 007]\ncoding: {beta: 1e-4}\n"
TREE = {"dataset": {"path": "scènes", "classes": ["no", "007"]}, "coding": {"beta": "1e-4"}}


@pytest.fixture(params=["fastest", "pure"])
def read(request, tmp_path, monkeypatch):
    """Read bytes with each of PyYAML's parsers, since libyaml is optional."""
    if request.param == "pure":
        monkeypatch.setattr(reading, "Loader", yaml.SafeLoader)

    def read(content, **keywords):
        file = tmp_path / "scene.yaml"
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_yaml(file, **keywords)

    return read


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "  \n\n"),
        CLEAN.rstrip(),
        f"# A comment\n---\n{CLEAN}...\n",
    ],
)
def test_a_file_as_editors_save_it_equals_the_clean_one(read, content):
    assert read(content) == TREE


def test_typed_reading_gives_yamls_own_types(read):
    text = "jobs: 4\nsecurity: no\nqueue: null\nmemory: 1.5\nlist: [a, '1']"
    assert read(text, typed=True) == yaml.safe_load(text)


def test_anchors_and_merges_agree_with_pyyaml(read):
    text = "a: &a {x: p, y: q}\nb: &b {y: r, z: s}\nc: {x: own, <<: [*a, *b]}\nd: *a\n"
    assert read(text) == yaml.safe_load(text)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a:\n  size: 1\n  b: 2\n  size: 3\n", 'line 4: "size" is given twice, first on line 2'),
        ("a: {size: 1, 'size': 2}", 'line 1: "size" is given twice'),
        ("dataset:\n\tpath: x\n", "line 2: .* spaces, not tabs"),
        ("dataset:\r\tpath: x\r", "line 2: .* spaces, not tabs"),
        ("dataset:\r\n\tpath: x\r\n".encode("utf-16"), "line 2: .* spaces, not tabs"),
        ("dataset: {path: ${DATA}/x}\n", "line 1: .* in quotes"),
        ('path: "C:\\data\\scenes"\n', "line 1: .* single quotes"),
        ("a: {b: 1\nc: 2\n", "line 2: .*from line 1"),
        ("a: 1\n---\nb: 2\n", "line 2: .*single document"),
        (CLEAN.encode("latin-1"), "Save it as UTF-8"),
        pytest.param("[" * 100_000, "nesting", id="brackets"),
        ("a:\n  b:\xa0${X}\n  c: 1\n", "line 3: .* non-breaking spaces"),
        ("```yaml\na: 1\n```\n", "line 1: .* Markdown fence"),
        ("", "is empty"),
        ("# Only a comment\n", "is empty"),
        ("a: &a [*a]", r"line 1: the alias \*a needs"),
        ("a: !!python/name:os.getcwd ''", "line 1: the tag !!python/name:os.getcwd is not read"),
        ("a: {<<: text}", "line 1: << merges mappings"),
        ("[1, 2]: a", "line 1: a key must be plain text"),
    ],
)
def test_a_broken_file_is_refused_with_its_cause(read, content, message):
    with pytest.raises(InputError, match=f"scene.yaml: .*{message}"):
        read(content)


def test_a_typed_value_that_yaml_cannot_build_is_refused(read):
    with pytest.raises(InputError, match="line 1: 2024-13-45 is not a valid value"):
        read("queue: 2024-13-45", typed=True)


ALIASES = "a0: &a0 [x, x]\n" + "".join(
    f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(40)
)
CHAIN = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(60))


@pytest.mark.parametrize(
    ("content", "limit"),
    [(ALIASES, "VALUES"), (CHAIN, "DEPTH"), ("- " * 100_000, "DEPTH")],
    ids=["aliases", "chained aliases", "lists"],
)
def test_limits_refuse_before_memory_is_taken(read, content, limit):
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=f"raise SOFTBOW_MAX_YAML_{limit}"):
            read(content)
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(("limit", "need"), [("BYTES", 11), ("DEPTH", 3), ("VALUES", 6)])
def test_each_limit_is_exact_and_can_be_changed(read, monkeypatch, limit, need):
    monkeypatch.setenv(f"SOFTBOW_MAX_YAML_{limit}", str(need))
    assert read("a: [[b], c]") == {"a": [["b"], "c"]}
    monkeypatch.setenv(f"SOFTBOW_MAX_YAML_{limit}", str(need - 1))
    with pytest.raises(InputError, match=f"more than {need - 1} "):
        read("a: [[b], c]")


def test_a_set_value_is_plain_text_unless_it_opens_a_bracket_or_quote():
    assert read_value("C:\\a: b #1", "--set") == "C:\\a: b #1"
    assert read_value(" {kind: soft, a: [1, no]}", "--set") == {"kind": "soft", "a": ["1", "no"]}
    assert read_value("'[a]'", "--set") == "[a]"


def test_reading_yaml_does_not_import_numba():
    code = "import sys, softbow.config.reading; sys.exit('numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
