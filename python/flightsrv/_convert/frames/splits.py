"""Takes one split of a Hugging Face DatasetDict, or joins them all."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from typing import Any

import pyarrow as pa

from ..._errors import InputError
from . import hugging_face
from .chunks import cast_chunk, unify
from .frame import Frame, frame_of

_SPLIT_FIELD = pa.field("split", pa.string())


def frame_of_split(splits: Mapping[str, Any], split: str | None, cleanup: ExitStack, progress: bool) -> Frame:
    if split is not None and split in splits:
        return frame_of(splits[split], cleanup, progress)
    if split == "all" and splits:
        return _join({str(name): frame_of(dataset, cleanup, progress) for name, dataset in splits.items()})
    raise InputError(
        f"the source holds the splits {[str(name) for name in splits]}; "
        "name one of them with split=, or take them all with split='all'"
    )


def _join(frames: Mapping[str, Frame]) -> Frame:
    """Concatenates the splits. A column that a split lacks is null in its rows."""
    schema = _schema_of(frames)

    def read() -> Iterator[pa.RecordBatch]:
        for name, frame in frames.items():
            for batch in frame.read():
                found = dict(zip(batch.schema.names, batch.columns, strict=True))
                found[_SPLIT_FIELD.name] = pa.repeat(name, batch.num_rows)
                arrays = [cast_chunk(found.get(field.name, pa.nulls(batch.num_rows)), field) for field in schema]
                yield pa.RecordBatch.from_arrays(arrays, schema=schema)

    return Frame(schema, read, sum(frame.rows or 0 for frame in frames.values()))


def _schema_of(frames: Mapping[str, Frame]) -> pa.Schema:
    kinds: dict[str, list[pa.DataType]] = {}
    features: dict[str, Any] = {}
    for split, frame in frames.items():
        own = hugging_face.features_of(frame.schema)
        for field in frame.schema:
            kinds.setdefault(field.name, []).append(field.type)
            if pa.types.is_null(field.type):
                continue
            feature = own.get(field.name)
            if features.setdefault(field.name, feature) != feature:
                raise InputError(
                    f"column {field.name!r} has another type or other classes in the split {split!r} than in those "
                    "before it; give all splits the same features, or convert them apart with split="
                )
    if _SPLIT_FIELD.name in kinds:
        raise InputError("split='all' adds the column 'split', which the source has; rename it with rename_column()")
    fields = [unify(name, found) for name, found in kinds.items()]
    return hugging_face.with_features(pa.schema([*fields, _SPLIT_FIELD]), features)
