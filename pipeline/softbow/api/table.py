"""The table of predictions, which the command writes and `Model.predict_table` returns."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from softbow.core.items import Item
from softbow.model.pipeline import FittedPipeline, Judged

COLUMNS = ["path", "label", "score", "probability", "flag"]
EDGES = ["left", "top", "right", "bottom"]


class Table(NamedTuple):
    """Which of the optional columns the table has."""

    has_truth: bool = False
    has_edges: bool = False
    all_scores: bool = False

    def header(self, fitted: FittedPipeline) -> list[str]:
        kinds = ["score", *["probability"] * fitted.multilabel] * self.all_scores
        optional = [*["truth"] * self.has_truth, *EDGES * self.has_edges]
        by_class = (f"{kind}.{label}" for kind in kinds for label in fitted.classes)
        return [*COLUMNS, *optional, *by_class, *["novelty"] * bool(fitted.novelty)]

    def rows(
        self, fitted: FittedPipeline, items: Sequence[Item], judged: Judged
    ) -> Iterator[list[object]]:
        for item, scores, chances, flag, novelty in zip(items, *judged, strict=True):
            best = scores.argmax()
            label = None if flag == "unreadable" else fitted.classes[best]
            row = [item.name, label, scores[best], chances[best], flag]
            row += [";".join(item.labels or ())] * self.has_truth
            row += [*(item.box or [None] * 4)] * self.has_edges
            if self.all_scores:
                row += [*scores, *(chances if fitted.multilabel else ())]
            yield row + [novelty] * bool(fitted.novelty)
