"""Finding files, and the stamps that tell when their content may have changed."""

import os
import re
import shlex
import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from io import BytesIO, TextIOWrapper
from itertools import chain, filterfalse
from operator import itemgetter
from pathlib import Path
from stat import S_ISDIR, S_ISLNK
from typing import NamedTuple, NoReturn

from xxhash import xxh3_128_hexdigest

from softbow.core import buckets
from softbow.core.arrays import IntArray
from softbow.core.buckets import is_url
from softbow.core.errors import InputError, reason
from softbow.core.items import Item, Member, Shard
from softbow.core.seeds import hashes

IMAGES = frozenset({
    ".avif", ".bmp", ".gif", ".heic", ".heif", ".jfif", ".jp2", ".jpe", ".jpeg", ".jpg", ".pbm",
    ".pgm", ".png", ".pnm", ".ppm", ".svs", ".tif", ".tiff", ".webp",
})  # fmt: skip
# Listed like other images, so that each is reported as skipped and none goes missing in silence.
UNDECODED = frozenset({".dcm", ".jxl"})
WITH_SIDECARS = frozenset({".jp2", ".tif", ".tiff"})
ARRAYS = frozenset({".npy", ".npz", ".zarr"})
TABLES = frozenset({".csv", ".tsv", ".xlsx"})
SHARDS = {".tar": "tar", ".zip": "zip", ".parquet": "parquet"}
COMPRESSORS = {
    "gzip": ((".gz", ".tgz"), b"\x1f\x8b"),
    "bzip2": ((".bz2", ".tbz2"), b"BZh"),
    "xz": ((".xz", ".txz"), b"\xfd7zXZ"),
    "zstd": ((".zst", ".tzst"), b"\x28\xb5\x2f\xfd"),
}
"""Each program's suffixes, and the first bytes of what it writes."""
ADVICE = {
    **dict.fromkeys((".7z", ".rar"), "Unpack it, or pack its files as .zip or .tar."),
    **dict.fromkeys((".xls", ".ods", ".numbers"), "Save it as .xlsx or as CSV."),
    **dict.fromkeys((".arrow", ".feather"), "Save it as Parquet."),
}
"""What to do with a kind of file that holds a dataset, but is not read."""
WILDCARD = re.compile(r"[*?\[{]")
LOOKED_UP_SINGLY = 64
"""More objects than this are looked up by listing their folders."""
CLUTTER = frozenset({"__MACOSX", "@eaDir", "$RECYCLE.BIN", "lost+found", "softbow-store"})
FILE_STATE = re.compile(r"\|(\d+\|-?\d+)\|-?\d+(\||$)")
STAMPED_ROWS = 1024
"""Stamping a Zarr array looks at every chunk, so later rows are only checked for a moved link."""
STAMPED_TOGETHER, SLOW_STAMP_SECONDS, STAMPING_THREADS = 256, 1e-4, 32


class File(NamedTuple):
    path: str
    stamp: str | None
    """None if the file is missing."""
    size: int
    member: Member | None = None
    """The member that was asked for. None for a whole local file."""

    def holding(self, item: Item) -> Item:
        """Return an item that lies in this file, with its place there."""
        return item._replace(path=self.path, member=self.member) if self.member else item


def suffix(name: str) -> str:
    return name[name.rfind(".") :].lower()


def is_file(path: str) -> bool:
    return bool(buckets.head(path)) if is_url(path) else os.path.isfile(path)


def is_shard(path: str) -> bool:
    return suffix(path) in SHARDS and is_file(path)


def is_zarr(path: str) -> bool:
    markers = (f"{path}/{name}" for name in ("zarr.json", ".zarray", ".zgroup"))
    return any([*buckets.map_ahead(is_file, markers, 3 * is_url(path))])


def is_pattern(path: str) -> bool:
    """Tell whether a path is a glob or has braces. One that exists as it is written is neither."""
    if not WILDCARD.search(path):
        return False
    if is_url(path):
        return not buckets.contact(path)
    return not os.path.lexists(path) and bool(WILDCARD.search(path[len(pattern_root(path)) :]))


def pattern_root(path: str) -> str:
    """Return the folder above a pattern's first wildcard. A folder's own name may look like one."""
    root = path
    while WILDCARD.search(root) and not os.path.isdir(root):
        root = os.path.dirname(root)
    return root


def check_exists(path: str, place: str = "") -> None:
    """Refuse a path that leads nowhere, with the true cause."""
    try:
        if not is_url(path):
            os.stat(path)
        elif not buckets.contact(path, place):
            raise FileNotFoundError
    except FileNotFoundError:
        raise InputError(f"{place}{path} does not exist. Check the path.") from None
    except OSError as error:
        raise InputError(f"{place}{path}: {reason(error)}. Check the path.") from None


def refuse_container(path: str) -> None:
    """Refuse an archive or a table of a kind that is not read."""
    for program, (suffixes, _) in COMPRESSORS.items():
        if suffix(path) in suffixes[1:] or path.lower().endswith(f".tar{suffixes[0]}"):
            refuse_compressed(path, program)
        if suffix(path) == suffixes[0] and suffix(path[: -len(suffixes[0])]) in TABLES:
            raise InputError(f"{path} is compressed. Unpack it with {program} -dk.")
    if advice := ADVICE.get(suffix(path)):
        raise InputError(f"{path}: softbow does not read {suffix(path)} files. {advice}")


def refuse_containers(paths: Sequence[str]) -> None:
    """Refuse what `refuse_container` does, unless it lies beside a plain tar file of its name."""
    plain = {path.removesuffix(".tar") for path in paths if path.endswith(".tar")}
    for path in paths:
        if os.path.splitext(path)[0].removesuffix(".tar") not in plain:
            refuse_container(path)


def refuse_compressed(path: str, program: str) -> NoReturn:
    """Refuse a compressed tar file, with the command that makes a plain one of it."""
    packed = os.path.basename(path) if is_url(path) else path
    plain = re.sub(r"(?i)(\.tar)?\.\w+$", ".tar", packed)
    plain = f"{plain[:-4]}-plain.tar" if plain == packed else plain
    raise InputError(
        f"{path} is compressed as a whole, so its members cannot be read one by one. "
        f"Repack it: {program} -dc {shlex.quote(packed)} > {shlex.quote(plain)}"
    )


def read_bytes(path: str) -> bytes:
    return bytes(buckets.get(path)[0]) if is_url(path) else Path(path).read_bytes()


def read_text(path: str, encoding: str = "utf-8") -> str:
    try:
        return TextIOWrapper(BytesIO(read_bytes(path)), encoding).read().removeprefix("\ufeff")
    except UnicodeError:
        raise InputError(
            f"{path} is not {encoding.upper()} text. Save it as UTF-8 (CSV UTF-8), or for a table "
            "to train on set dataset.encoding, such as to cp1252 or utf-16."
        ) from None
    except LookupError:
        raise InputError(f'dataset.encoding: there is no text encoding "{encoding}".') from None
    except OSError as error:
        raise InputError(f"{path}: {reason(error)}. Check the path.") from None


def read_lines(path: str, encoding: str = "utf-8") -> list[tuple[int, str]]:
    """Give the number and the text of each line that is neither blank nor a comment."""
    lines = enumerate(map(str.strip, read_text(path, encoding).split("\n")), 1)
    return [(number, line) for number, line in lines if line and not line.startswith("# ")]


def look_up(paths: Iterable[str]) -> list[File]:
    """Stamp objects by their URLs, and files by their absolute paths, resolving folders once."""
    resolve, paths, reals = cache(os.path.realpath), list(paths), {}
    for path in filterfalse(is_url, paths):
        folder, name = os.path.split(path)
        # No file's name has a null character, so the empty name stands in for it.
        reals[path] = "" if "\0" in path else os.path.join(resolve(folder), name)
    files = dict(zip(reals, _stamp_all(list(reals), list(reals.values())), strict=True))
    files |= _look_up_objects({*filter(is_url, paths)})
    return [files[path] for path in paths]


def changed(items: Sequence[Item], stamps: Sequence[str | None]) -> list[int]:
    """List the places of the items whose files are no longer those that were stamped."""
    listed = {n: stamp for n, stamp in enumerate(stamps) if stamp and "|" in stamp}  # Not hashes.
    # A member is checked as it is read.
    listed = {n: s for n, s in listed.items() if not (items[n].member or is_url(items[n].path))}
    few = [n for n in listed if (items[n].row or 0) < STAMPED_ROWS]
    files, places = dict(zip(few, look_up(items[n].path for n in few), strict=True)), []
    for place, stamp in listed.items():
        real, _, state = stamp.partition("|")
        # Another host may mount the same file under another real path.
        moved = os.path.realpath(items[place].path) != real and os.path.exists(real)
        now = item_stamp(items[place], files[place]) if place in files else stamp
        if moved or str(now).partition("|")[2] != state:
            places.append(place)
    return places


def item_stamp(item: Item, file: File) -> str | None:
    """Make a text that changes whenever the item's content may have."""
    whole = item.box is None and item.row is None
    return file.stamp if whole or file.stamp is None else f"{file.stamp}|{item.box}|{item.row}"


def sidecar_state(path: str) -> int:
    """Return a number that changes with a raster's .msk and .aux.xml files. Without any it is 0."""
    sidecars = [f"{path}.msk", f"{path}.aux.xml"] if suffix(path) in WITH_SIDECARS else []
    return sum(os.stat(sidecar).st_ctime_ns for sidecar in sidecars if os.path.isfile(sidecar))


def file_states(stamps: Iterable[str | None]) -> IntArray:
    """Hash each stamp's size and modification time, which stay the same when a file is moved."""
    states = (FILE_STATE.search(stamp or "") for stamp in stamps)
    return hashes(match[1] if match else "" for match in states)


def walk(root: str, suffixes: Collection[str]) -> tuple[list[tuple[str, File]], list[str]]:
    """Find files at any depth, through links, with their names relative to `root`, sorted.

    The second list names the files that have other suffixes.
    """
    if is_url(root):
        return _walk_objects(root, suffixes)
    rows = sorted(_walk(root, "", (os.path.realpath(root),), suffixes), key=itemgetter(0))
    names, paths, reals = ([row[column] for row in rows if row[2]] for column in range(3))
    others = [name for name, _, real in rows if not real]
    del rows  # At a million files, this lowers the peak of memory.
    return list(zip(names, _stamp_all(paths, reals), strict=True)), others


def _walk(
    folder: str, prefix: str, trail: tuple[str, ...], suffixes: Collection[str]
) -> Iterator[tuple[str, str, str]]:
    """Yield each file's name, its path, and if it is wanted its path through resolved folders.

    `trail` holds the resolved folders down to this one, so that a loop of links ends.
    """
    try:
        with os.scandir(folder) as scan:
            entries = [entry for entry in scan if entry.name[0] != "."]
    except OSError as error:
        raise InputError(f"{folder}: {reason(error)}. Give a folder that can be read.") from None
    if any(entry.name == "run.json" for entry in entries):  # A saved model is not an item.
        entries = [entry for entry in entries if entry.name != "model.zarr"]
    parent = os.path.join(trail[-1], "")
    for entry in entries:
        name, ending = entry.name, suffix(entry.name)
        is_link = entry.is_symlink()
        is_folder = os.path.isdir(entry.path) if is_link else entry.is_dir()
        if is_folder and ending != ".zarr":
            real = os.path.realpath(entry.path) if is_link else parent + name
            if name not in CLUTTER and real not in trail:
                yield from _walk(entry.path, f"{prefix}{name}/", (*trail, real), suffixes)
        elif ending in suffixes and (is_link or is_folder or entry.is_file()):
            yield prefix + name, entry.path, parent + name
        else:
            yield prefix + name, entry.path, ""


def _walk_objects(root: str, suffixes: Collection[str]) -> tuple[list[tuple[str, File]], list[str]]:
    listed, others = [], []
    for one in sorted(buckets.list_objects(root)):
        if not is_hidden(name := one.url[len(root) + 1 :]):
            is_wanted = suffix(name) in suffixes
            listed += [(name, _object_file(one))] if is_wanted else []
            marks_folder = not one.size and suffix(name) not in SHARDS
            others += [] if is_wanted or marks_folder else [name]
    return listed, others


def is_hidden(name: str) -> bool:
    """Tell whether a walk would pass over a file of this relative name."""
    return any(part in CLUTTER or (part[:1] == "." and part != "..") for part in name.split("/"))


def _look_up_objects(urls: Collection[str]) -> dict[str, File]:
    if not urls:
        return {}
    buckets.contact(min(urls))
    if len(urls) <= LOOKED_UP_SINGLY:
        present = filter(None, buckets.map_ahead(buckets.head, urls))
    else:
        folders = {os.path.dirname(url) for url in urls}
        present = filter(
            None, chain(*buckets.map_ahead(partial(buckets.list_objects, nested=False), folders))
        )
    files = {one.url: _object_file(one) for one in present if one.url in urls}
    for url in (url for url in urls if url not in files):
        files[url] = File(url, None, 0)
        if (suffix(url) == ".zarr" or len(urls) == 1) and is_zarr(url):
            chunks = buckets.list_objects(url)
            stamp = f"{url}|{xxh3_128_hexdigest(ascii(chunks).encode())}"
            files[url] = File(url, stamp, sum(chunk.size for chunk in chunks))
    return files


def _object_file(one: buckets.Object) -> File:
    stamp = f"{one.url}|{one.size}|{one.modified}|0|{one.etag}"
    member = Member(Shard(one.url, stamp, one.size, "object"), "", 0, one.size)
    return File(one.url, stamp, one.size, member)


def _stamp_all(paths: list[str], reals: list[str]) -> list[File]:
    """Stamp files in turn while that is quick. Once the disk proves slow, ask for many at once."""

    def stamp_run(first: int) -> list[File]:
        run = slice(first, first + STAMPED_TOGETHER)
        return list(map(_stamp, paths[run], reals[run]))

    files, firsts = list[File](), iter(range(0, len(paths), STAMPED_TOGETHER))
    started = time.monotonic()
    for first in firsts:
        files += stamp_run(first)
        if time.monotonic() - started > 0.05 + SLOW_STAMP_SECONDS * len(files):
            with ThreadPoolExecutor(STAMPING_THREADS) as threads:
                files += chain.from_iterable(threads.map(stamp_run, firsts))
    return files


def _stamp(path: str, real: str) -> File:
    """Record a file's size and times. `real` is `path` with the links in its folders resolved."""
    try:
        status = os.lstat(real)
        if S_ISLNK(status.st_mode):
            real = os.path.realpath(real)
            status = os.stat(real)
    except OSError:
        return File(path, None, 0)
    if S_ISDIR(status.st_mode):
        return _stamp_chunks(path, real) if is_zarr(real) else File(path, None, 0)
    size, changed_at = status.st_size, status.st_ctime_ns + sidecar_state(path)
    return File(path, f"{real}|{size}|{status.st_mtime_ns}|{changed_at}", size)


def _stamp_chunks(path: str, real: str) -> File:
    paths = sorted(f"{folder}/{name}" for folder, _, names in os.walk(real) for name in names)
    chunks = [_stamp(chunk, chunk) for chunk in paths]
    digest = xxh3_128_hexdigest(ascii([chunk.stamp for chunk in chunks]).encode())
    return File(path, f"{real}|{digest}", sum(chunk.size for chunk in chunks))
