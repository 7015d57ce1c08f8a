"""The rows of results.csv and summary.csv."""

from dataclasses import dataclass, field
from functools import cached_property
from statistics import median_low
from typing import TYPE_CHECKING, Any

from softbow.report.files import NUMBER
from softbow.report.outcome import ArmOutcome, Outcome
from softbow.report.scores import SCORES, deviation, failed, failure, mean, measured, value_keys

if TYPE_CHECKING:
    import pandas as pd

Row = dict[str, Any]
MEASURES = ("accuracy", "balanced_accuracy", "map", "sigma", "reconstruction_error", "dimensions")
"""The columns that are there even if they are empty."""
# Chosen from a logarithmic grid, so a mean would be a value that no split used.
TUNED = ("C", "ridge")


@dataclass(frozen=True)
class Tables:
    """A run's two main tables. pandas is imported when one of them is first read."""

    result_rows: list[Row]
    summary_rows: list[Row]
    result_columns: list[str]
    text_columns: frozenset[str]
    origin: dict[str, Any] = field(repr=False)
    """The run's `config`, its `store`, and a hash of each arm's `data`."""

    @cached_property
    def results(self) -> "pd.DataFrame":
        """A row for each arm and split."""
        return self._frame(self.result_rows, self.result_columns)

    @cached_property
    def summary(self) -> "pd.DataFrame":
        """A row for each arm, in sweep order."""
        return self._frame(self.summary_rows, list(self.summary_rows[0]))

    def _frame(self, rows: list[Row], columns: list[str]) -> "pd.DataFrame":
        import pandas as pd

        frame = pd.DataFrame(rows, columns=columns)
        for column in frame.columns.difference(list(self.text_columns)):
            frame[column] = pd.to_numeric(frame[column])
        return frame


def tabulate(outcome: Outcome) -> Tables:
    keys = list(dict.fromkeys([*MEASURES, *value_keys(outcome.arms)]))
    text = {"arm", "status", "fit_on", "error"}
    taken = {*text, "split", *keys, *(f"{key}_{end}" for key in SCORES for end in ("mean", "std"))}
    columns = {axis: f"sweep.{axis}" if axis in taken else axis for axis in outcome.axes}
    text |= {column for axis, column in columns.items() if not _lists_numbers(outcome, axis)}
    results, summary = [], []
    for arm in outcome.arms:
        place = {"arm": arm.name} | {column: arm.axes[axis] for axis, column in columns.items()}
        for number, split in enumerate(arm.splits):
            results.append(
                place
                | {"split": number, "status": "ok" if split.error is None else "failed"}
                | {key: _plain(key, split.values.get(key)) for key in keys}
                | {"fit_on": arm.fit_on, "error": split.error}
            )
        summary.append(
            place
            | {"status": "failed" if failed(arm) else "ok"}
            | _over_splits(arm, keys)
            | {"fit_on": arm.fit_on, "error": failure(arm) or None}
        )
    header = ["arm", *columns.values(), "split", "status", *keys, "fit_on", "error"]
    data = {arm.name: arm.dataset.digest for arm in outcome.arms}
    origin = {"config": outcome.config, "store": outcome.store, "data": data}
    return Tables(results, summary, header, frozenset(text), origin)


def _over_splits(arm: ArmOutcome, keys: list[str]) -> Row:
    row: Row = {}
    for key in keys:
        if key in SCORES:
            row |= {f"{key}_mean": mean(arm, key), f"{key}_std": deviation(arm, key)}
        elif key in TUNED and len(values := measured(arm, key)):
            row[key] = median_low(values.tolist())
        else:
            row[key] = _plain(key, mean(arm, key))
    return row


def _plain(key: str, value: float | None) -> float | None:
    if value is None:
        return None
    return int(value) if key == "dimensions" and float(value).is_integer() else float(value)


def _lists_numbers(outcome: Outcome, axis: str) -> bool:
    named = isinstance((outcome.config.get("sweep") or {}).get(axis), dict)
    if named or axis.endswith(("classes", "path")):
        return False
    return all(NUMBER.fullmatch(arm.axes[axis]) for arm in outcome.arms)
