"""Reads Hugging Face datasets, with their class names and the bytes of their media files."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import pyarrow as pa

from ..._errors import NotFoundError
from .chunks import rows_in_chunk

_KEY = b"huggingface"  # in a schema's metadata; the server reads the class names from it
_MAX_FILES = 64  # rows whose files are read at once


def metadata_of(features: Mapping[str, Any]) -> dict[bytes, bytes]:
    return dict(sys.modules["datasets"].Features(features).arrow_schema.metadata)


def only_own_metadata(schema: pa.Schema) -> pa.Schema:
    return schema.with_metadata({key: value for key, value in (schema.metadata or {}).items() if key == _KEY})


def features_of(schema: pa.Schema) -> dict[str, Any]:
    return dict(json.loads((schema.metadata or {}).get(_KEY, b"{}")).get("info", {}).get("features", {}))


def with_features(schema: pa.Schema, features: Mapping[str, Any]) -> pa.Schema:
    return schema.with_metadata({_KEY: json.dumps({"info": {"features": features}})})


def read_dataset(dataset: Any) -> tuple[pa.Schema, Callable[[], Iterable[pa.RecordBatch]]]:
    chosen = None if dataset.format["output_all_columns"] else dataset.format["columns"]
    dataset = dataset.with_format("arrow", columns=chosen)
    step = rows_in_chunk(dataset.data.num_rows, dataset.data.nbytes)

    def read() -> Iterator[pa.RecordBatch]:
        for table in _with_files(dataset.iter(step), dataset.features, {}):
            yield from table.combine_chunks().to_batches()

    return dataset[:0].schema.with_metadata(metadata_of(dataset.features)), read


def read_stream(dataset: Any) -> Iterator[pa.Table]:
    """Reads an IterableDataset whose features are known."""
    return _with_files(dataset.with_format("arrow").iter(1000), dataset.features, dataset._token_per_repo_id)


def _with_files(tables: Iterable[pa.Table], features: Mapping[str, Any], tokens: Any) -> Iterator[pa.Table]:
    """Replaces the paths of media files with their bytes, so that servers and trainers do not need the files."""
    is_media = sys.modules["datasets.features.features"].require_storage_embed
    media, step = {name: feature for name, feature in features.items() if is_media(feature)}, 1
    for table in tables:
        if not media:
            yield table
            continue
        while table.num_rows:
            rows, table = _embed(table.slice(0, step), media, tokens), table.slice(step)
            step = min(rows_in_chunk(rows.num_rows, rows.nbytes), _MAX_FILES)
            yield rows


def _embed(table: pa.Table, media: Mapping[str, Any], tokens: Any) -> pa.Table:
    embed = sys.modules["datasets.table"].embed_array_storage
    for i, field in enumerate(table.schema):
        if field.name in media:
            try:
                table = table.set_column(i, field, embed(table[i], media[field.name], token_per_repo_id=tokens))
            except FileNotFoundError as error:
                raise NotFoundError(
                    f"column {field.name!r} names a file that is missing ({error}); "
                    "restore it, or leave out its row with filter() or the column with remove_columns()"
                ) from None
    return table
