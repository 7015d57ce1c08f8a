"""The encode stage: one pass over a block's descriptors gives the signatures of several arms."""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from softbow.core.arrays import IntArray
from softbow.model.encoder import Encoder
from softbow.runtime.tasks import Estimate, Task
from softbow.stages.extracted import DescriptorRows, StoredDescriptors
from softbow.stages.learn import StoredVocabulary
from softbow.storage.keys import digest
from softbow.storage.signature_blocks import SignatureWriter, StoredSignatures
from softbow.storage.store import Entry, Store

ENTRY_BYTES = 64 * 2**20
"""A block whose signatures are larger is stored as several entries."""
ITEM_OPERATIONS, VALUE_OPERATIONS = 7e6, 600
"""What each item, and each value of its signature, adds to the time of a task."""


class Output(NamedTuple):
    """One entry to write: the signatures of some rows of a block, under one encoder."""

    entry: Entry
    rows: range
    encoder: Encoder
    shape: tuple[int, int]
    about: str


@dataclass(frozen=True, eq=False)
class Encoding:
    """The plan for the signatures of all items, under one vocabulary and one encoder."""

    descriptors: StoredDescriptors
    vocabulary: StoredVocabulary
    encoder: Encoder
    signatures: StoredSignatures
    tasks: list[Task]
    """The task of each of the entries of `signatures`."""
    key: str

    def tasks_of(self, indices: IntArray) -> list[Task]:
        """List the tasks that write the signatures of these sorted items."""
        return [self.tasks[number] for number in self.signatures.holders(indices)]


def plan_encode(
    store: Store, descriptors: StoredDescriptors, vocabulary: StoredVocabulary, encoder: Encoder
) -> Encoding:
    """Plan a task for each entry. Those with the same block and vocabulary share a pass."""
    plan, methods = descriptors.plan, (encoder.coding, encoder.pooling)
    dimensions = vocabulary.transform.dimensions(plan.extractor.dimensions)
    parts, width = encoder.shape(vocabulary.words, dimensions)
    key = digest(plan.key, *vocabulary.key_parts, *methods)
    about = ", ".join([plan.about, f"{vocabulary.words} words", *(m.brief() for m in methods if m)])
    tasks, starts = [], []
    # Transforming and coding an item's descriptors take about this many operations.
    per_value = 4 * plan.extractor.dimensions + 3 * vocabulary.words
    each = ITEM_OPERATIONS + plan.count * dimensions * per_value
    for number, block in enumerate(plan.blocks):
        source, again = descriptors.rows(number, block), plan.operations(number in plan.dropped)
        count = min(-(-len(block) * 4 * parts * width // ENTRY_BYTES), len(block))
        for first, stop in pairwise(len(block) * n // count for n in range(count + 1)):
            starts.append(block.start + first)
            entry = store.entry("encode", key, descriptors.digests[starts[-1] : block.start + stop])
            output = Output(entry, range(first, stop), encoder, (parts, width), about)
            size = 4 * parts * width * (stop - first)
            operations = (each + again + VALUE_OPERATIONS * parts * width) * (stop - first)
            estimate = Estimate(size, size, 2 * parts, items=stop - first, operations=operations)
            args, shared = (output, source, vocabulary), (descriptors.entries[number], vocabulary)
            keys = {"estimate": estimate, "merge_key": shared, "on_gpu": plan.reads_on_gpu}
            tasks.append(Task.sharing(entry, encode_block, *args, **keys))
    signatures = StoredSignatures([task.entry for task in tasks], np.array(starts), parts, width)
    key = digest([entry.key for entry in signatures.entries])
    return Encoding(descriptors, vocabulary, encoder, signatures, tasks, key)


def encode_block(outputs: list[Output], block: DescriptorRows, stored: StoredVocabulary) -> None:
    """Encode a block item by item, and write each output. A skipped item gets a row of zeros."""
    vocabulary, by_item = stored.load(), block.read()
    # Equal codings go side by side, where they share their codes.
    outputs = sorted(outputs, key=lambda output: repr(output.encoder.coding))
    writers = {output.entry: SignatureWriter(output.shape[0]) for output in outputs}
    for row, descriptors in enumerate(by_item):
        due = [output for output in outputs if row in output.rows]
        signatures = [np.zeros(output.shape, np.float32) for output in due]
        if due and descriptors is not None:
            signatures = vocabulary.signatures(descriptors, [output.encoder for output in due])
        for output, signature in zip(due, signatures, strict=True):
            writers[output.entry].add(signature)
            if row == output.rows[-1]:
                writers.pop(output.entry).write(output.entry, output.about)
