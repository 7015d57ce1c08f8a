"""Parquet files with a column of images. A member's details are the number of its row group."""

import json
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any

from softbow.core.buckets import need_cloud_extra
from softbow.core.errors import InputError
from softbow.core.items import Member, Shard
from softbow.core.text import suggestion
from softbow.datasets.readers.images import as_input_error
from softbow.datasets.readers.shards.access import open_shard, recently_read
from softbow.datasets.readers.shards.archives import normalized
from softbow.datasets.readers.shards.index import LONGEST_CELL, Index, cell_text

GROUP_BYTES_PER_PIXEL = 8
"""A row group is read whole, and may take this many times `max_pixels`."""


def index(shard: Shard) -> Index:
    """Read the columns beside the images, with the classes' names in place of their numbers."""
    need_cloud_extra("pyarrow", "Parquet")
    import pyarrow.parquet as pq

    with open_shard(shard) as file:
        try:
            with as_input_error("it is cut short, or no Parquet file"):
                parquet = pq.ParquetFile(file, pre_buffer=False)
        except InputError as error:
            return Index(damage=str(error))
        schema, metadata = parquet.schema_arrow, parquet.metadata
        image, result = _image_column(shard, schema), Index()
        wanted = [field.name for field in schema if _is_cell(field.type)]
        has_paths = "path" in (field.name for field in _fields(schema.field(image).type))
        class_names, first = _class_names(schema), 0
        result.class_columns = [name for name in wanted if name in class_names]
        result.columns = {name: [] for name in wanted}
        for group in range(metadata.num_row_groups):
            count, fault = metadata.row_group(group).num_rows, None
            try:
                with as_input_error("its row group is damaged"):
                    columns = [*wanted, *[f"{image}.path"] * has_paths]
                    cells = parquet.read_row_group(group, columns, use_threads=False).to_pydict()
            except InputError as error:
                cells, fault = {name: [None] * count for name in wanted}, str(error)
            for name in wanted:
                result.columns[name] += (_text(v, class_names.get(name)) for v in cells[name])
            size = _group_bytes(metadata, group, image) // max(count, 1)
            for row, cell in enumerate(cells.get(image, [None] * count), first):
                path = cell and cell["path"] and normalized(cell["path"])[-LONGEST_CELL:]
                result.members.append((path or "", row, size, fault or group))
            first += count
    return result


def read(members: Sequence[Member], max_pixels: int) -> list[bytes | InputError]:
    shard, group = members[0].shard, members[0].details
    with as_input_error("its row group is damaged"):
        metadata = _metadata(shard)
        key = shard.stamp, shard.column, group
        images = recently_read(key, partial(_read_group, shard, group, max_pixels))
    first = sum(metadata.row_group(number).num_rows for number in range(group))
    absent = InputError("its row has no image's bytes")
    return [images[member.start - first].as_py() or absent for member in members]


@lru_cache(maxsize=16)
def _metadata(shard: Shard) -> Any:
    need_cloud_extra("pyarrow", "Parquet")
    import pyarrow.parquet as pq

    with open_shard(shard) as file:
        return pq.read_metadata(file)


def _read_group(shard: Shard, group: int, max_pixels: int) -> Any:
    """Read the images of a row group, as an Arrow array of bytes."""
    import pyarrow.parquet as pq

    schema = (metadata := _metadata(shard)).schema.to_arrow_schema()
    column = _image_column(shard, schema)
    if (size := _group_bytes(metadata, group, column)) > GROUP_BYTES_PER_PIXEL * max_pixels:
        raise InputError(
            f"its row group takes {size:,} bytes. Write the file with row_group_size=100, "
            "or raise dataset.max_pixels"
        )
    column += ".bytes" * bool(_fields(schema.field(column).type))
    with open_shard(shard) as file:
        parquet = pq.ParquetFile(file, metadata=metadata, pre_buffer=False)
        return parquet.read_row_group(group, [column], use_threads=False).flatten().column(0)


def _image_column(shard: Shard, schema: Any) -> str:
    """Choose among the columns of bytes, or of structs with bytes."""
    from pyarrow import types

    def is_bytes(kind: Any) -> bool:
        return bool(
            types.is_binary(kind) or types.is_large_binary(kind) or types.is_binary_view(kind)
        )

    names = [
        field.name
        for field in schema
        if is_bytes(field.type) or any(f.name == "bytes" for f in _fields(field.type))
    ]
    if not names:
        raise InputError(
            f"{shard.path} has no column of images' bytes. If it lists files, save it as CSV."
        )
    if shard.column and shard.column not in names:
        fix = suggestion(shard.column, names)
        raise InputError(
            f'dataset.path_column: {shard.path} has no images in "{shard.column}". {fix}'
        )
    chosen = (
        [shard.column] if shard.column else [n for n in names if n in ("image", "img")] or names
    )
    if len(chosen) > 1:
        raise InputError(
            f"{shard.path} has images in {' and '.join(chosen)}. Choose with dataset.path_column."
        )
    return str(chosen[0])


def _fields(kind: Any) -> list[Any]:
    """List the fields of a struct type. Other types have none."""
    from pyarrow import types

    return list(kind) if types.is_struct(kind) else []


def _is_cell(kind: Any) -> bool:
    """Tell whether values of this type may be labels or groups. Lists of floats are embeddings."""
    from pyarrow import types

    inner = getattr(kind, "value_type", kind)  # Of a list or a dictionary.
    simple = types.is_integer(inner) or types.is_boolean(inner) or "string" in str(inner)
    is_scalar = inner is kind and (types.is_floating(kind) or types.is_temporal(kind))
    return bool((simple and not types.is_nested(inner)) or is_scalar)


def _group_bytes(metadata: Any, group: int, column: str) -> int:
    row_group = metadata.row_group(group)
    chunks = map(row_group.column, range(row_group.num_columns))
    own = (column, f"{column}.bytes")
    return sum(chunk.total_uncompressed_size for chunk in chunks if chunk.path_in_schema in own)


def _class_names(schema: Any) -> dict[str, list[str]]:
    """Read the names of each column's classes from Hugging Face's metadata."""
    names = {}
    with suppress(KeyError, TypeError, ValueError):
        for column, feature in json.loads(schema.metadata[b"huggingface"])["info"][
            "features"
        ].items():
            feature = feature[0] if isinstance(feature, list) else feature.get("feature", feature)
            if isinstance(feature, dict) and feature.get("_type") == "ClassLabel":
                names[column] = feature["names"]
    return names


def _text(value: Any, class_names: list[str] | None) -> str:
    """Write a value as a cell. A class's number of -1 means that there is no label."""

    def named(number: Any) -> Any:
        if not (class_names and isinstance(number, int)) or number >= len(class_names):
            return number
        return class_names[number] if number >= 0 else None

    return cell_text([*map(named, value)] if isinstance(value, list) else named(value))
