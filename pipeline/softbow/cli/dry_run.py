"""What `--dry-run` prints."""

from pathlib import Path

from rich.filesize import decimal

from softbow.config.arm import Sweep
from softbow.core.errors import reason
from softbow.core.text import console, one_line, plain_table
from softbow.planning.dry_run import dry_run
from softbow.report.folder import check_out
from softbow.runtime.executor import Executor
from softbow.storage.store import STAGES


def print_plan(sweep: Sweep, executor: Executor, out: Path) -> None:
    """Print each arm, what each stage has stored and has left to do, and where it would run."""
    check_out(out, sweep.file)
    session, runs = dry_run(sweep, executor)
    arms, lines = [], ["Stored counts an arm's splits, and a stage's entries."]
    for bound, dataset, plans in runs:
        errors = [plan for plan in plans if isinstance(plan, Exception)]
        lines += [f"{bound.arm.name} would fail: {reason(error)}" for error in errors[:1]]
        kernels = bound.base_kernels() if isinstance(plans[0], Exception) else plans[0].data.kernels
        stored, dimensions = sum(map(session.is_stored, plans)), kernels[-1].columns.stop
        arms.append([bound.arm.name, len(dataset.items), len(plans), stored, dimensions])
    stages = []
    for stage in STAGES:
        stored = sum(entry.stage == stage for entry in session.found - session.planned.keys())
        counts = [session.stages[stage][key] for key in ("entries", "tasks", "files")]
        sizes = [decimal(session.stages[stage][key]) for key in ("disk", "memory")]
        stages.append([stage, stored, *counts, *sizes, _rough(session.seconds[stage])])
    disk, seconds = (sum(c["disk"] for c in session.stages.values()), sum(session.seconds.values()))
    lines.append(f"Disk is an upper estimate, {decimal(disk)} in all. Memory is for one process.")
    lines.append(
        f"Time is a rough guess for one core, {_rough(seconds)} in all. Workers divide it."
    )
    if session.stages["encode"]["disk"] > (limit := sweep.limits.signature_disk):
        lines.append(f"Signatures are dropped once scored, above {decimal(limit)}.")
    header = ["Stage", "Stored", "To compute", "Tasks", "Files", "Disk", "Memory", "Time"]
    console().print(plain_table(["Arm", "Items", "Splits", "Stored", "Dimensions"], arms), "")
    console().print(plain_table(header, stages), "")
    print(*map(one_line, lines), executor.target and executor.target.describe(), sep="\n")


def _rough(seconds: float) -> str:
    unit, name = (1, "s") if seconds < 100 else (60, "min") if seconds < 6000 else (3600, "h")
    return f"{seconds / unit:,.0f} {name}"
