"""What a sweep would do, with nothing computed and nothing written."""

from collections import Counter
from typing import TYPE_CHECKING

from softbow.config.arm import Sweep
from softbow.planning.binding import divide, open_studies, read_items
from softbow.planning.estimate import needs_of, refuse_large_kernels
from softbow.planning.jobs import Job, Plan, jobs_of
from softbow.runtime.cluster import Target
from softbow.runtime.session import Session
from softbow.storage.store import Store

if TYPE_CHECKING:
    from rich.console import Console


def print_plan(sweep: Sweep, store: Store, where: Target, console: "Console") -> None:
    from rich import box
    from rich.filesize import decimal
    from rich.table import Column, Table
    from rich.text import Text

    session = Session(store, None)
    studies = open_studies(session, sweep.arms)

    def attempt() -> list[list[Job]]:
        read_items(session, studies)
        by_arm = []
        for study, dataset in zip(studies, divide(studies), strict=True):
            refuse_large_kernels(study, dataset.splits, where.memory_per_worker())
            by_arm.append(jobs_of(study, dataset.splits))
        Plan(session, [job for jobs in by_arm for job in jobs]).carry_out()
        return by_arm

    names = ("Items", "Splits", "Stored", "Dimensions", "Memory", "Tasks", "Files")
    numbers = (Column(name, justify="right", no_wrap=True) for name in names)
    table = Table(
        Column("Arm", overflow="fold"),
        *numbers,
        box=box.SIMPLE_HEAD,
        show_edge=False,
        collapse_padding=True,
    )
    disk: dict[tuple[object, ...], float] = {}
    for jobs in session.until_done(attempt):
        study, splits = jobs[0].study, jobs[0].siblings
        needs = needs_of(study, splits, disk)
        stored = sum(
            job.error is None and (job.result is None or job.result.exists()) for job in jobs
        )
        counts = [
            f"{n:,}" for n in (len(study.corpus.names), len(splits), stored, needs.dimensions)
        ]
        table.add_row(
            Text(study.arm.name),
            *counts,
            decimal(needs.memory),
            f"{needs.tasks:,}",
            f"{needs.files:,}",
        )
    sizes: Counter[object] = Counter()
    for (kind, *_), size in disk.items():
        sizes[kind] += int(size)
    found = [
        f"{tally.reused:,} {stage}" for stage, tally in session.tallies().items() if tally.reused
    ]
    total = ", ".join(f"{decimal(size)} of {kind}" for kind, size in sizes.items())
    lines = [
        *session.notes,
        "Stored counts splits. Memory is for one process. Tasks and files are for one split.",
        f"Entries already in {store.root}: {', '.join(found) or 'none'}.",
        f"Disk, at most: {total}.",
    ]
    if sizes["signatures"] > sweep.signature_disk:
        lines.append(f"Signatures are dropped once scored, above {decimal(sweep.signature_disk)}.")
    console.print(table)
    for line in ["", *lines, where.describe()]:
        console.print(line, markup=False, highlight=False, emoji=False, soft_wrap=True)
