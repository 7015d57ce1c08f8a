import csv

import numpy as np
import pytest

from softbow.core.errors import InputError
from softbow.report.files import csv_lines, write_file


def round_trip(tmp_path, rows):
    write_file(tmp_path / "t.csv", csv_lines(["a", "b"], rows))
    with (tmp_path / "t.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file))[1:]


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-1+cmd", "@SUM(A1)", "\t=1", "\r=1", "-inf"])
def test_a_formula_gets_an_apostrophe(tmp_path, text):
    assert round_trip(tmp_path, [(text, "x")]) == [["'" + text, "x"]]


def test_other_names_stay_intact(tmp_path):
    names = ["-1", "+1", "-2.5e-3", "007", "1.0", "NA", "no", "<b>x</b>", "a_b$c%", "猫 é", "a=b"]
    assert round_trip(tmp_path, [(name, "") for name in names]) == [[name, ""] for name in names]


def test_any_text_is_read_back_by_the_csv_module(tmp_path, rng):
    letters = list("a ,;\"'\r\n\té=")
    rows = [["x" + "".join(rng.choice(letters, 6)) for _ in "ab"] for _ in range(500)]
    assert round_trip(tmp_path, rows) == rows


def test_a_formula_cannot_start_after_a_semicolon(tmp_path):
    write_file(tmp_path / "t.csv", csv_lines(["a"], [["x;=1+1"]]))
    assert (tmp_path / "t.csv").read_text() == 'a\n"x;=1+1"\n'


def test_numbers_are_plain_and_missing_values_are_empty(tmp_path):
    rows = [(np.float32(-0.1), np.int64(3)), (None, float("nan"))]
    assert round_trip(tmp_path, rows) == [["-0.1", "3"], ["", ""]]


def test_a_file_name_that_is_not_utf8_is_escaped(tmp_path):
    assert round_trip(tmp_path, [("caf\udce9.jpg", 1)]) == [["caf\\udce9.jpg", "1"]]


def test_a_failure_among_the_rows_leaves_the_earlier_file(tmp_path):
    def rows():
        yield "new", "row"
        raise KeyboardInterrupt

    (tmp_path / "t.csv").write_text("whole")
    with pytest.raises(KeyboardInterrupt):
        round_trip(tmp_path, rows())
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"t.csv": "whole"}


def test_a_folder_is_not_replaced(tmp_path):
    with pytest.raises(InputError, match="not a regular file"):
        write_file(tmp_path, ["a"])
