"""docs/configuration.md against the schema."""

import re
from pathlib import Path
from typing import Literal, get_args, get_origin

import pytest
from pydantic import TypeAdapter, create_model

from softbow.coding import CODINGS
from softbow.coding.base import Coding
from softbow.config.reading import LIMITS, as_text, read_value
from softbow.config.schema import FAMILIES, ArmKeys, ChannelKeys, Report, SweepKeys
from softbow.config.shipped import shipped_configs
from softbow.core.registry import Registry, kind_of
from softbow.core.section import flow

PAGE = (Path(__file__).parents[2] / "docs/configuration.md").read_text(encoding="utf-8")
HEADINGS = {name.replace("splits", "dataset.splits"): f for name, f in FAMILIES.items()} | {
    "channels": Registry(ChannelKeys),
    "report": Registry(Report),
    "The top level": Registry(create_model("TopLevel", __base__=(ArmKeys, SweepKeys))),
}


def under(heading):
    return re.search(rf"^#+ {heading}\n(.*?)(?=^##|\Z)", PAGE, re.M | re.S)[1]


def table(text, first_column):
    lines = re.search(rf"^\| {first_column} \|.*\n(\|.*\n)+", text, re.M)[0].splitlines()
    header, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in lines)
    return [dict(zip(header, row, strict=True)) for row in rows]


def quoted(text):
    return re.findall(r"`([^`]+)`", text)


def choices(annotation):
    if get_origin(annotation) is Literal:
        return set(get_args(annotation))
    return {choice for part in get_args(annotation) for choice in choices(part)}


@pytest.mark.parametrize("heading", HEADINGS)
def test_the_reference_has_every_kind_key_default_and_choice(heading):
    family, text = HEADINGS[heading], under(heading)
    if family.kinds:
        assert quoted(re.search(r"Kinds: [^.]*", text)[0]) == list(family.kinds)
    fields = {
        (kind_of(method) if family.kinds else "", field.alias or name): field
        for method in family
        for name, field in method.model_fields.items()
        if name != "kind"
    }
    rows = [
        ((kind, key), row)
        for row in table(text, "key")
        for key in quoted(row["key"])
        for kind in (row["kinds"].split(", ") if row.get("kinds") else family.kinds or [""])
    ]
    assert sorted(place for place, _ in rows) == sorted(fields)
    for place, row in rows:
        field, default = fields[place], row["default"].strip("`")
        if field.is_required():
            assert default == "required", place
        elif default != flow(as_text(field.default, "")):
            assert TypeAdapter(field.annotation).validate_python(default) == field.default, place
        if place[1] != "splits":
            assert choices(field.annotation) <= {default, *quoted(row["meaning"])}, place


def test_the_reference_has_each_codings_own_codebook():
    listed = {
        kind: read_value(row["codebook"].strip("`"), "")
        for row in table(under("codebook"), "coding")
        for kind in row["coding"].split(", ")
    }
    own = [coding for coding in CODINGS if coding.default_codebook != Coding.default_codebook]
    assert listed == {kind_of(coding): as_text(coding.default_codebook, "") for coding in own}


def test_the_reference_has_every_limit_and_shipped_config():
    rows = table(PAGE, "environment variable")
    listed = {row["environment variable"].strip("`"): row["default"] for row in rows}
    assert listed == {name: f"{limit:,}" for name, (limit, _) in LIMITS.items()}
    names = [name for row in table(PAGE, "name") for name in quoted(row["name"])]
    assert sorted(names) == list(shipped_configs())


def test_the_examples_load(load):
    sweep, channels = re.findall(r"```yaml\n(.*?)```", PAGE, re.S)
    assert load(sweep).arm("codebook.size=1000, Soft").channels[0].coding.beta == 30
    assert len(load(channels).arm("default").channels) == 2
    examples = [
        text.strip("'") for row in table(PAGE, "`--set`") for text in quoted(row["`--set`"])
    ]
    assert [len(load(sweep, text).arms) for text in examples] == [6, 3, 2, 4, 18, 1]
