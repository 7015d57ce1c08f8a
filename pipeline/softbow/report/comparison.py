"""The tables that people read, as text, ready for any of the four formats that show them."""

from dataclasses import dataclass

from softbow.core.arrays import FloatArray
from softbow.core.text import counted
from softbow.report import scores
from softbow.report.outcome import ArmOutcome, Outcome
from softbow.report.scores import SCORES, Ranking, describe, failed, mean, measured

FIT_ON = {
    "train": "transform, codebook and sigma were learned from each split's training items, and "
    "from any unlabelled items outside the data's validation and test parts",
    "all": "transform, codebook and sigma were learned once from the unlabelled descriptors of "
    "all items, test items included. No test label was used",
    "shipped": "transform and codebook are those that ship with softbow, from general photos",
}


@dataclass(frozen=True)
class Cell:
    text: str
    best: bool = False


@dataclass(frozen=True)
class Table:
    """The first column names the row, and the others hold numbers."""

    title: str
    header: list[str]
    rows: list[list[Cell]]


def percent(values: FloatArray, sign: str = "") -> str:
    """The mean and, given several values, the standard deviation, as papers print them."""
    if not len(values):
        return ""
    spread = f" ± {100 * values.std(ddof=1):.2f}" if len(values) > 1 else ""
    return f"{100 * values.mean():{sign}.2f}{spread}"


def arm_table(ranking: Ranking, *, brief: bool = False, model: bool = False) -> Table:
    """A row for each arm, in sweep order. A brief table has no score but the one that ranks.

    The one row of a `model` is named after its data.
    """
    arms = ranking.arms
    columns: dict[str, list[Cell]] = {"Arm": [Cell(arm.name) for arm in arms]}
    columns = {"Data": [Cell(ranking.name)]} if model else columns
    if ranking.ranked or any(map(failed, arms)):
        title = SCORES[ranking.metric] if ranking.ranked else "Status"
        columns[title] = [_score(arm, ranking) for arm in arms]
    if any(arm.published for arm in arms):
        columns["Published"] = [Cell(arm.published or "") for arm in arms]
    if len(ranking.ranked) > 1 and not brief:
        columns["Against best"] = [
            Cell("best" if arm is ranking.best else percent(ranking.differences(arm), "+"))
            for arm in arms
        ]
    keys = scores.value_keys(arm for arm in arms if not failed(arm))
    for key, title in SCORES.items():
        if key in keys and key != ranking.metric and (not brief or len(arms) == 1):
            columns[title] = [Cell(percent(measured(arm, key))) for arm in arms]
    if "dimensions" in keys and not ranking.ranked:
        sizes = [mean(arm, "dimensions") for arm in arms]
        columns["Dimensions"] = [Cell(f"{size:,.0f}" if size else "") for size in sizes]
    title = ranking.name
    if ranking.ranked:
        title += f": scores in percent over {counted(len(ranking.dataset.splits), 'split')}"
    return Table(title, list(columns), [list(row) for row in zip(*columns.values(), strict=True)])


def paper_table(outcome: Outcome, rankings: list[Ranking]) -> Table | None:
    """The score at each of `rows` by `columns`. Any further axis makes further rows.

    With neither, a learning curve has a column for each size.
    """
    down, across = outcome.rows or "", outcome.columns or ""
    if down not in outcome.axes or across not in outcome.axes:
        if not (curve := scores.training_sizes(outcome.arms)):
            return None
        down, across = "", curve[0]
    if not (metrics := dict.fromkeys(SCORES[r.metric] for r in rankings if r.ranked)):
        return None
    ranking_of = {id(ranking.dataset): ranking for ranking in rankings}
    grid: dict[str, dict[str, ArmOutcome]] = {}
    for arm in outcome.arms:
        rest = describe({k: v for k, v in arm.axes.items() if k not in (down, across)})
        row = ", ".join(filter(None, [arm.axes.get(down), rest])) or arm.dataset.name
        grid.setdefault(row, {})[arm.axes[across]] = arm
    header, rows = [down], [[Cell(name)] for name in grid]
    for label in dict.fromkeys(arm.axes[across] for arm in outcome.arms):
        column = [arms.get(label) for arms in grid.values()]
        published = any(arm and arm.published for arm in column)
        header += [describe({across: label})] + ["Published"] * published
        for cells, cell_arm in zip(rows, column, strict=True):
            cells.append(
                _score(cell_arm, ranking_of[id(cell_arm.dataset)]) if cell_arm else Cell("")
            )
            cells += [Cell((cell_arm and cell_arm.published) or "")] * published
    return Table(f"{' or '.join(metrics)} in percent", header, rows)


def fit_on_meanings(outcome: Outcome) -> list[str]:
    return [
        f'With "fit_on: {key}", {FIT_ON.get(key, "the channels differ: see the config")}.'
        for key in dict.fromkeys(arm.fit_on for arm in outcome.arms)
        if not outcome.is_of_model
    ]


def _score(arm: ArmOutcome, ranking: Ranking) -> Cell:
    if failed(arm):
        return Cell("failed")
    text = percent(measured(arm, ranking.metric)) or "not scored"
    return Cell(text, best=arm is ranking.best and len(ranking.ranked) > 1)
