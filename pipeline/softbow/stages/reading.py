"""Reading items in a task, and telling an item's fault from the machine's."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import compress

from softbow.core.errors import RunError, is_items_fault, reason
from softbow.core.items import Item
from softbow.datasets.readers.reader import Reader
from softbow.datasets.readers.shards.members import Fetched
from softbow.model.pipeline import Content, Extractor


def read_checked(
    reader: Reader, extractors: Sequence[Extractor], item: Item, fetched: Fetched = None
) -> tuple[Content, str] | Exception:
    """Return an item's content and its digest, or else the fault for which to skip the item."""
    try:
        content, content_digest = reader.read(item, fetched)
        for extractor in extractors:
            extractor.check(content)
    except Exception as error:
        if not is_items_fault(error):
            raise
        return error
    return content, content_digest


def read_again(
    reader: Reader, items: Sequence[Item], digests: Sequence[str | None]
) -> Iterator[Content | None]:
    """Read items again, and refuse any that is not as it was. One with no digest gives None."""
    fetching = reader.read_ahead(list(compress(items, digests)))
    for item, expected in zip(items, digests, strict=True):
        with naming(item):
            content, actual = reader.read(item, next(fetching)) if expected else (None, None)
        if actual != expected:
            raise RunError(f"{item.location} changed during the run.")
        yield content


@contextmanager
def naming(item: Item) -> Iterator[None]:
    """Turn a failure of the machine, or of softbow, into a RunError that says where it struck."""
    try:
        yield
    except RunError:
        raise
    except Exception as error:
        raise RunError(f"{item.location}: {reason(error)}") from error
