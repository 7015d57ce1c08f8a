"""Getting the indexes of a dataset's shards: from the store, or else from the workers."""

import shutil
from collections.abc import Iterator, Sequence
from functools import partial

from softbow.core import buckets
from softbow.core.errors import InputError, as_run_error, reason
from softbow.core.items import Shard
from softbow.datasets.readers.shards.index import Index
from softbow.datasets.readers.shards.members import index_shard
from softbow.planning.session import Session
from softbow.runtime.tasks import Task
from softbow.stages.index import plan_index, read_index
from softbow.storage.groups import Damaged
from softbow.storage.store import map_reads

DRIVER_BYTES = 256 * 2**20
"""Shards of so few bytes in all are indexed in the driver, before local workers could start."""
COPIES_SHARE = 0.25
"""The share of the temporary folder's free disk that copies of shards may take."""


def stored_indexes(
    session: Session, dataset: str, shards: Sequence[Shard]
) -> Iterator[tuple[Shard, Index]]:
    """Yield each shard with its index. With the first two arguments, this is an `Indexer`."""
    about = f"{dataset.replace(', ', ' ')}, the index of a shard"
    tasks = {shard: plan_index(session.store, shard, about) for shard in shards}
    missing = set(session.missing(tasks.values()))
    new = {shard: shard for shard in shards if tasks[shard] in missing}
    if new and not session.is_dry:
        new = _with_local_copies(session, {shard: tasks[shard].entry.key for shard in new})
        tasks |= {shard: plan_index(session.store, copy, about) for shard, copy in new.items()}
        _index(session, {shard: tasks[shard] for shard in new})

    def read(shard: Shard) -> Index | Damaged:
        try:
            session.check([tasks[shard]])
            is_stored = not (session.is_dry and shard in new)
            return read_index(tasks[shard].entry) if is_stored else index_shard(shard)
        except Damaged as error:
            return error
        except OSError as error:
            raise InputError(f"{shard.path}: {reason(error)}. Check the file.") from None
        except Exception as error:
            raise as_run_error(error) from error.__cause__

    def again(shard: Shard) -> Index:
        session.compute([tasks[shard]])
        session.check([tasks[shard]])
        return index_shard(shard) if session.is_dry else read_index(tasks[shard].entry)

    for shard, index in zip(shards, map_reads(session.store.root, read, shards, 4), strict=True):
        if isinstance(index, Damaged):
            index = session.until_done(partial(again, shard))
        yield new.get(shard, shard), index


def _with_local_copies(session: Session, names: dict[Shard, str]) -> dict[Shard, Shard]:
    """Give shards in buckets a file of these names on this machine, if the workers are here.

    Indexing a tar file reads all of it. A copy spares the later stages a second transfer.
    """
    shards = {shard: shard for shard in names}
    remote = [shard for shard in names if buckets.is_url(shard.path) and shard.format != "zarr"]
    if remote and session.executor.is_local:
        room = COPIES_SHARE * shutil.disk_usage(scratch := session.executor.scratch()).free
        for shard in remote:
            if (room := room - shard.size) > 0:
                shards[shard] = shard._replace(local_copy=str(scratch / names[shard]))
    return shards


def _index(session: Session, tasks: dict[Shard, Task]) -> None:
    """Store the indexes. The session keeps any failure."""

    def run(task: Task) -> None:
        try:
            task.function(*task.args)
        except (InputError, OSError) as error:
            session.fail(task, error)

    if session.executor.is_local and sum(shard.size for shard in tasks) <= DRIVER_BYTES:
        session.store.prepare()
        waits = session.store.is_remote or any(buckets.is_url(shard.path) for shard in tasks)
        list(buckets.map_ahead(run, tasks.values(), 8 if waits else 0))
    else:
        session.executor.visible.append([shard.path for shard in tasks][:12])
        session.compute(tasks.values())
