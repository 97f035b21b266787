"""Has the server join the features of `concat=True` and the ids of `jagged=`, so that the reader only views them.

Only a stream asks for that. If the server refuses a batch, the stream goes on with the plain columns. The reader then
joins them itself, or raises its own error.
"""

from collections.abc import Collection, Mapping
from typing import Any

import pyarrow as pa

from .._arrays import LENGTH, VALID, Batch, Decoder, KeyedJagged, Leaf, leaves_of
from .._client import JSON
from .batch_decoder import BatchDecoder
from .request import to_json

_MATRIX, _IDS = "_concat", "_jagged"
_ADDED = (_MATRIX, _IDS, _IDS + LENGTH)


class ServerJoins:
    def __init__(self, decode: BatchDecoder, features: list[str], keys: list[str], others: Collection[str]) -> None:
        """`others` are the fields that the trainer gets apart from these."""
        self._decode, self._keys, self._others = decode, keys, others
        self.has_matrix = bool(features)
        self.request: JSON = {}  # the keys that a stream adds or replaces
        if features:
            known = decode.arrays.fills
            fills = {name: known[name] for name in features if name in known}
            self.request["concat"] = {_MATRIX: {"columns": features, "fill_nulls": to_json("fill_nulls", fills)}}
        if keys:
            self.request["jagged"] = {_IDS: {"columns": keys}}
        columns = [column for column in self._decoder([]).columns if column != VALID]
        self.request["columns"] = [*columns, *[_MATRIX] * bool(features), *[_IDS] * bool(keys)]

    @classmethod
    def plan(
        cls, decode: BatchDecoder, widths: Mapping[str, int], keys: list[str], features: list[str], labels: list[str]
    ) -> "ServerJoins | None":
        """`widths` has the features to concatenate, in order. Returns None if the server can join nothing."""
        leaves = {leaf.field.name: leaf for leaf in decode.leaves}
        joins_all = sum(widths.values()) and all(name in leaves and _is_plain_number(leaves[name]) for name in widths)
        if not (joins_all or keys) or any(leaf.column in _ADDED for leaf in decode.leaves):
            return None
        return cls(decode, list(widths), keys, labels) if joins_all else cls(decode, [], keys, features + labels)

    def _decoder(self, added: list[Leaf]) -> Decoder:
        decoder = self._decode.arrays_with(added, {_IDS: "ragged"} if added and self._keys else {})
        decoder.keep([*self._others, *_ADDED])
        return decoder

    def decoder_for(self, schema: pa.Schema) -> Decoder | None:
        """Returns None if a stream has the plain columns."""
        added = [schema.field(name) for name in _ADDED if name in schema.names]
        return self._decoder(leaves_of(pa.schema(added), [])) if added else None

    def take(self, batch: Batch) -> tuple[Any, KeyedJagged | None]:
        """Removes the matrix and the ids from a batch, and returns them. Each is None if the server did not make it."""
        matrix, ids = batch.pop(_MATRIX, None), batch.pop(_IDS, None)
        if ids is None:
            return matrix, None
        return matrix, KeyedJagged(tuple(self._keys), ids.values, batch.pop(_IDS + LENGTH).reshape(-1))


def _is_plain_number(leaf: Leaf) -> bool:
    """The reader itself makes numbers of decimals, of sparse vectors and of columns that have no type."""
    is_number = pa.types.is_integer(leaf.kind) or pa.types.is_floating(leaf.kind) or pa.types.is_boolean(leaf.kind)
    return is_number and leaf.field.layout != "sparse" and leaf.column != VALID
