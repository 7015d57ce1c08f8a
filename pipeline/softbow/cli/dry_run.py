"""What `--dry-run` prints."""

from pathlib import Path

from rich.filesize import decimal

from softbow.config.arm import Sweep
from softbow.core.errors import reason
from softbow.core.text import console, one_line, plain_table, rough_time
from softbow.planning.dry_run import dry_run
from softbow.planning.memory import driver_memory
from softbow.planning.plan import Goal, splits_by_arm
from softbow.report.folder import check_out
from softbow.runtime.executor import Executor
from softbow.storage.store import STAGES


def print_plan(sweep: Sweep, executor: Executor, goal: Goal, out: Path) -> None:
    """Print each arm, what each stage has stored and has left to do, and where it would run."""
    check_out(out, sweep.file, for_model=goal.model)
    with executor:
        session, run = dry_run(sweep, executor, goal)
    arms, lines = [], ["Stored counts an arm's splits, and a stage's entries."]
    for plan, dataset, fits, final, _ in run.arms:
        name, errors = plan.bound.arm.name, [f for f in (*fits, final) if isinstance(f, Exception)]
        lines += [f"{name} would fail: {reason(error)}" for error in errors[:1]]
        first = fits[0]
        kernels = plan.bound.base_kernels() if isinstance(first, Exception) else first.data.kernels
        stored, dimensions = sum(map(session.is_stored, fits)), kernels[-1].columns.stop
        arms.append([name, len(dataset.items), len(fits), stored, dimensions])
    stages = []
    for stage in STAGES:
        stored = sum(entry.stage == stage for entry in session.reused - session.planned.keys())
        counts = [session.stages[stage][key] for key in ("entries", "tasks", "files")]
        sizes = [decimal(session.stages[stage][key]) for key in ("disk", "memory")]
        stages.append([stage, stored, *counts, *sizes, rough_time(session.seconds[stage])])
    disk = sum(counts["disk"] for counts in session.stages.values())
    driver = driver_memory(splits_by_arm(arm.plan for arm in run.arms), with_model=goal.model)
    if goal.model:
        lines.append("The stages include the model's final fit and its calibration.")
    lines.append(f"Disk is an upper estimate, {decimal(disk)} in all.")
    lines.append(f"Memory is for one worker. The driver needs about {decimal(driver)}.")
    lines.append(f"Time is a rough guess for one core, {rough_time(session.duration(1))} in all.")
    target, workers = executor.target, executor.expected_workers()
    if target and workers > 1 and not target.scheduler:
        lines[-1] += f" On {workers:,} workers, about {rough_time(session.duration(workers))}."
    if session.stages["encode"]["disk"] > (limit := sweep.limits.signature_disk) and not goal.model:
        lines.append(f"Signatures are dropped once scored, above {decimal(limit)}.")
    header = ["Stage", "Stored", "To compute", "Tasks", "Files", "Disk", "Memory", "Time"]
    console().print(plain_table(["Arm", "Items", "Splits", "Stored", "Dimensions"], arms), "")
    console().print(plain_table(header, stages), "")
    print(*map(one_line, lines), target and target.describe(), sep="\n")
