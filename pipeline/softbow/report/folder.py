"""The output folder: which files in it are ours to replace, and how a run replaces them."""

import hashlib
import json
import os
import re
import zlib
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from pathlib import Path
from typing import Any

from xxhash import xxh3_64

from softbow.core.atomic import check_writable
from softbow.core.errors import InputError
from softbow.model.files import GROUP, check_model_out
from softbow.report.files import Content, staged, write_file

RUN_FORMAT = 1
CLAIMED = ".softbow-files.json"
"""Lists what softbow wrote in a folder of maps or explanations, which has no run.json."""
OPTIONAL_FILE = re.compile(r"(figures|tables)/[\w-]+\.\w+|groups\.csv")
FILES = (
    "results.csv",
    "summary.csv",
    "predictions.csv",
    "splits.csv",
    "skipped.csv",
    "duplicates.csv",
    "label_issues.csv",
    "operating_points.csv",
    "comparisons.csv",
    "summary.md",
    "summary.tex",
    "report.html",
    "config.yaml",
    "run.json",
)


def check_out(out: Path, config_file: Path | None = None, *, for_model: bool = False) -> None:
    """Refuse an output folder that cannot be written, or in which a user's file would be lost.

    `config_file` is the config being run. If that is the folder's own config.yaml, edits to it
    are carried into the new one, so it may be replaced. Nothing is created.
    """
    check_writable(out)
    _refuse_foreign_files(out, FILES, _ours(out))
    _refuse_edited(out, read_record(out).get("checksums", {}))
    if for_model:
        check_model_out(out)
    if (out / GROUP).exists() and not for_model:
        raise InputError(f"--out: {out} holds a model and its report. Choose another --out.")
    is_runs_folder = (record := read_record(out)) and not record.get("model")
    if for_model and is_runs_folder and not (out / GROUP).exists():
        raise InputError(f"--out: {out} holds the results of a run. Choose another --out.")
    config = out / "config.yaml"
    is_being_run = config_file and config_file.resolve() == config.resolve()
    if config.exists() and not is_being_run and _edited(config):
        raise InputError(
            f"--out: {config} was edited after softbow wrote it, and this run would replace "
            "it. Move it, or choose another --out."
        )


def publish(
    out: Path,
    files: Mapping[str, Content],
    record: dict[str, Any],
    staged_model: AbstractContextManager[None] | None = None,
) -> None:
    """Write `files`, any `staged_model`, and `record` as run.json, all under temporary names first.

    Then, in this order: run.json claims the names, the model and the files are renamed, an earlier
    run's other figures and tables are deleted, and run.json says that it is complete. So a run
    that is killed among the renames leaves no file that the next one would take for a user's.
    """
    names = [*files, "run.json"]
    _refuse_foreign_files(out, names, _ours(out))
    _refuse_edited(out, read_record(out).get("checksums", {}))
    stale = {name for name in _ours(out) - {*names} if OPTIONAL_FILE.fullmatch(name)}
    record = {"format_version": RUN_FORMAT, **record}
    record["model"] = staged_model is not None

    checksums: dict[str, str] = {}

    def run_json(complete: bool) -> list[str]:
        listed = sorted({*_ours(out), *names} - (stale if complete else set()))
        whole = {**record, "files": listed, "complete": complete}
        whole["checksums"] = checksums if complete else {}
        return [json.dumps(whole, indent=2, ensure_ascii=False), "\n"]

    def delete_stale(failure: object, *_: object) -> None:
        for name in () if failure else stale:
            (out / name).unlink(missing_ok=True)

    with ExitStack() as stack:  # The renames happen in the reverse of this order.
        last = stack.enter_context(ExitStack())
        stack.push(delete_stale)
        for name, text in files.items():
            checksums[name] = _checksum(stack.enter_context(staged(out / name, text)))
        last.enter_context(staged(out / "run.json", run_json(complete=True)))
        stack.enter_context(staged_model or nullcontext())
        stack.enter_context(staged(out / "run.json", run_json(complete=False)))


def claim(out: Path, names: Iterable[str], flag: str, *, check_only: bool = False) -> None:
    """Record that softbow is about to write these files, and refuse to replace any others."""
    check_writable(out, flag)
    ours, new = _claimed(out), dict.fromkeys(names, "")
    _refuse_foreign_files(out, new, {*ours}, flag)
    _refuse_edited(out, {name: ours[name] for name in new if ours.get(name)}, flag)
    if not check_only:
        write_file(out / CLAIMED, [json.dumps(ours | new)])


def record_checksums(out: Path, names: Iterable[str]) -> None:
    """Record what claimed files hold once written, so that `claim` notices a user's edits."""
    checksums = {name: _checksum(out / name) for name in names}
    write_file(out / CLAIMED, [json.dumps(_claimed(out) | checksums)])


def _claimed(out: Path) -> dict[str, str]:
    """Read the claimed names, each with its checksum or "". The file may be a list of names."""
    with suppress(OSError, ValueError, TypeError):
        names = json.loads((out / CLAIMED).read_bytes())
        return names if isinstance(names, dict) else dict.fromkeys(names, "")
    return {}


def stamped(config: str) -> str:
    """Put a checksum above the YAML, by which a later run notices a user's edits."""
    checksum = zlib.crc32(config.encode(errors="backslashreplace"))
    return f"# Written by softbow, with every default resolved. Checksum {checksum:08x}.\n{config}"


def safe_name(text: str) -> str:
    """Turn a user's text into one short path component that needs no quoting."""
    name = re.sub(r"[^\w.=-]+", "_", text).encode()[:120].decode(errors="ignore")
    return name.strip("._-=") or "unnamed"


def _checksum(file: Path) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, xxh3_64).hexdigest()


def _refuse_edited(out: Path, checksums: Mapping[str, str], flag: str = "--out") -> None:
    """Refuse to replace a file that has changed since softbow wrote it. config.yaml may have."""
    for name, checksum in checksums.items():
        if name != "config.yaml" and (file := out / name).is_file() and _checksum(file) != checksum:
            raise InputError(
                f"{flag}: {file} was edited after softbow wrote it, and this run would replace it. "
                f"Move it, or choose another {flag}."
            )


def _edited(config: Path) -> bool:
    text = config.read_text(encoding="utf-8", errors="replace")
    return text != stamped(text.partition("\n")[2])


def read_record(out: Path) -> dict[str, Any]:
    """Read the folder's run.json, if softbow wrote one."""
    try:
        record = json.loads((out / "run.json").read_bytes())
        return record if "softbow" in record["versions"] and "files" in record else {}
    except (OSError, ValueError, KeyError, TypeError):
        return {}


def _ours(out: Path) -> set[str]:
    return set(read_record(out).get("files", ()))


def _refuse_foreign_files(
    out: Path, names: Iterable[str], ours: set[str], flag: str = "--out"
) -> None:
    for name in names:
        path = out / name
        if os.path.lexists(path) and (name not in ours or path.is_symlink() or path.is_dir()):
            is_of_a_run = name in _ours(out) - ours
            writer = "another command wrote" if is_of_a_run else "softbow did not write"
            raise InputError(
                f"{flag}: {writer} {path}, and this run would replace it. "
                f"Move it, or choose another {flag}."
            )
