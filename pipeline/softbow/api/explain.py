"""The `explain` command: a heat map for each image, and a page that shows them."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from softbow.api.encode import write_export
from softbow.api.model_runner import ModelRunner
from softbow.api.search import find_matches, scratch_folder
from softbow.core.errors import InputError
from softbow.core.items import Item
from softbow.datasets.files import File, look_up
from softbow.datasets.listing import Listing
from softbow.model.pipeline import FittedPipeline
from softbow.report.files import check_table_out, csv_lines, write_file
from softbow.report.folder import claim, record_checksums
from softbow.report.sheets import Explanation, Match, write_explanations
from softbow.stages.explain import draw_heat, heat_name, save_heat
from softbow.stages.predict import EncodedBlock, judge
from softbow.storage.export import Export

CLASSES, MATCHES = 3, 5
COLUMNS = ["path", "label", "score", "probability", "flag", "heat"]


def explain(runner: ModelRunner, sources: Sequence[str], out: Path) -> str:
    """Write report.html, heat.csv and an array for each item. Say how many items there are."""
    runner.classes()
    fitted = runner.fitted
    if not all(channel.extractor.positioned for channel in fitted.channels):
        raise InputError("This model's descriptors have no positions, so there is no map to draw.")
    listing = runner.list_items(sources)
    names = [heat_name(number, item) for number, item in enumerate(listing.items)]
    claim(out, ["report.html", "heat.csv", *names], "--out")
    check_table_out(out / "heat.csv", [], "heat maps", COLUMNS.__eq__)
    view = partial(draw_heat, out.absolute() if runner.shares_disk else None)
    size = 200 if runner.shares_disk else 40 * int(listing.sizes.mean() + 1)
    rows, shown = list[list[object]](), dict[int, Explanation]()
    for indices, result in runner.run("explain", listing, likeliest_classes, view, item_bytes=size):
        for index, (likeliest, flag, heat) in zip(indices, result.output, strict=True):
            item, (pictures, values) = listing.items[index], heat or (None, None)
            if values is not None:
                save_heat(out / names[index], values)
            if index in result.skipped:
                rows.append([item.name, None, None, None, flag, None])
            else:
                rows.append([item.name, *likeliest[0], flag, names[index]])
            if pictures:
                shown[index] = Explanation(item, likeliest, flag, pictures[0], pictures[1], [])
    write_file(out / "heat.csv", csv_lines(COLUMNS, rows))
    matches = _similar_examples(runner, listing.only(np.isin(range(len(names)), [*shown])), out)
    explained = [
        one._replace(matches=own) for one, own in zip(shown.values(), matches, strict=True)
    ]
    write_explanations(out / "report.html", fitted.reader, explained, len(names), runner.notes)
    record_checksums(out, ["report.html", "heat.csv"])
    return runner.summary


def likeliest_classes(fitted: FittedPipeline, block: EncodedBlock) -> list[tuple[Any, str, Any]]:
    """Give each item its best classes, each with score and probability, its flag and its view."""
    judged, explained = judge(fitted, block), []
    for index, scores, probabilities, flag, _ in zip(block.indices, *judged, strict=True):
        best = np.argsort(-scores, kind="stable")[:CLASSES]
        likeliest = [(fitted.classes[c], scores[c], probabilities[c]) for c in best]
        explained.append((likeliest, flag, block.views.get(index)))
    return explained


def _similar_examples(runner: ModelRunner, queries: Listing, out: Path) -> list[list[Match]]:
    """Search those of the model's training items that still lie where they did."""
    record, examples, files = runner.fitted.record, list[Item](), list[File]()
    with suppress(InputError):  # Their bucket may be out of this user's reach.
        saved = record.example_items()
        for item, file in zip(saved, look_up(item.path for item in saved), strict=True):
            if file.stamp and (item.member is None or item.member.shard.stamp == file.stamp):
                examples.append(item)
                files.append(file._replace(member=None))
    if not examples or not queries.items:
        runner.note("The training images are not at hand, so no similar ones are shown.")
        return [[] for _ in queries.items]
    if len(examples) < len(record.digests):
        runner.note(f"Similar images are from {len(examples):,} of {len(record.digests):,}.")
    listing = Listing.of("", examples, files, queries.reader)
    with scratch_folder(out) as scratch:
        write_export(runner, listing, scratch / "examples", quiet=True)
        write_export(runner, queries, scratch / "queries", quiet=True)
        exports = Export(scratch / "queries"), Export(scratch / "examples")
        return find_matches(runner, *exports, examples, MATCHES)
