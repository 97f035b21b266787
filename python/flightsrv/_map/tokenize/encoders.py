"""Encodes a batch of texts with each kind of tokenizer, by its fastest call."""

import copy
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from ..._errors import InputError

Ids = Sequence[int]
Span = tuple[int, int]


@dataclass
class Encoder(ABC):
    """Its fields are the tokenizer's contents. What is built from them is neither pickled nor part of the key."""

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @property
    @abstractmethod
    def size(self) -> int:
        """One more than the largest id."""

    @property
    def added(self) -> tuple[list[int], list[int]]:
        """The ids that the tokenizer puts before and after a text, which the methods below leave out."""
        return [], []

    @abstractmethod
    def encode(self, texts: list[str]) -> list[Ids]: ...

    def encode_column(self, texts: pa.Array) -> tuple[Any, Any]:
        """Returns the ids of all the texts in one array, and the offsets of each text's ids in it."""
        return flatten(self.encode(texts.to_pylist()))

    def locate(self, texts: list[str], spans: list[list[Span]]) -> list[tuple[Ids, list[Span]]]:
        """Returns each text's ids, and for each span of its characters, the span of the tokens that overlap it."""
        return [
            (ids, [(self._seam(text, ids, start)[0], self._seam(text, ids, end)[1]) for start, end in its_spans])
            for text, ids, its_spans in zip(texts, self.encode(texts), spans, strict=True)
        ]

    def _seam(self, text: str, ids: Ids, position: int) -> Span:
        """Returns the span of the tokens that merge across a position, which is empty if none does."""
        (before,) = self.encode([text[:position]])
        if (first := common_length(before, ids)) == len(before):
            return first, first
        (after,) = self.encode([text[position:]])
        kept = common_length(after[::-1], ids[::-1])
        last = len(ids) - kept
        return last if kept == len(after) else first, last


@dataclass
class TokenizersEncoder(Encoder):
    definition: str  # a tokenizer.json
    splits_special_tokens: bool

    @cached_property
    def _built(self) -> tuple[Any, tuple[list[int], list[int]]]:
        import tokenizers

        backend = tokenizers.Tokenizer.from_str(self.definition)
        backend.encode_special_tokens = self.splits_special_tokens
        added = _added_by(lambda text, add: backend.encode(text, add_special_tokens=add).ids)
        backend.post_processor = None  # it may trim the spaces from the tokens' offsets
        return backend, added

    @cached_property
    def size(self) -> int:
        return int(max(self._built[0].get_vocab().values())) + 1

    @property
    def added(self) -> tuple[list[int], list[int]]:
        return self._built[1]

    def encode(self, texts: list[str]) -> list[Ids]:
        return [encoding.ids for encoding in self._built[0].encode_batch_fast(texts)]

    def locate(self, texts: list[str], spans: list[list[Span]]) -> list[tuple[Ids, list[Span]]]:
        located: list[Any] = []
        for encoding, its_spans in zip(self._built[0].encode_batch(texts), spans, strict=True):
            starts, ends = np.fromiter(chain.from_iterable(encoding.offsets), np.int64).reshape(-1, 2).T
            tokens = [(ends.searchsorted(start, "right"), starts.searchsorted(end)) for start, end in its_spans]
            located.append((encoding.ids, tokens))
        return located


@dataclass
class GigatokenEncoder(Encoder):
    definition: str  # a tokenizer.json

    @cached_property
    def _backend(self) -> Any:
        import gigatoken

        return gigatoken.Tokenizer.from_json(self.definition)

    @property
    def size(self) -> int:
        return int(self._backend.vocab_size)

    @cached_property
    def added(self) -> tuple[list[int], list[int]]:
        if not re.search('"SpecialToken"|"RobertaProcessing"|"BertProcessing"', self.definition):
            return [], []  # as_hf() takes longer than many megabytes of text do
        wrapper = self._backend.as_hf()
        return _added_by(lambda text, add: wrapper.encode(text, add_special_tokens=add))

    def encode(self, texts: list[str]) -> list[Ids]:
        return list(self._backend.encode_batch_list(texts))

    def encode_column(self, texts: pa.Array) -> tuple[Any, Any]:
        import awkward as ak

        texts = texts.cast(pa.large_string())
        _, offsets, characters = texts.buffers()
        strings = ak.contents.ListOffsetArray(
            ak.index.Index64(np.frombuffer(offsets, np.int64)[texts.offset : texts.offset + len(texts) + 1]),
            ak.contents.NumpyArray(np.frombuffer(characters, np.uint8), parameters={"__array__": "char"}),
            parameters={"__array__": "string"},
        )
        lists = self._backend.encode_batch(ak.Array(strings)).layout.to_ListOffsetArray64(True)
        return lists.content.data, lists.offsets.data


@dataclass
class TiktokenEncoder(Encoder):
    pattern: str
    ranks: dict[bytes, int]
    special_tokens: dict[str, int]

    @cached_property
    def _backend(self) -> Any:
        import tiktoken

        return tiktoken.Encoding(
            "", pat_str=self.pattern, mergeable_ranks=self.ranks, special_tokens=self.special_tokens
        )

    @property
    def size(self) -> int:
        return int(self._backend.n_vocab)

    def encode(self, texts: list[str]) -> list[Ids]:
        return [self._backend.encode(text, allowed_special="all") for text in texts]

    def encode_column(self, texts: pa.Array) -> tuple[Any, Any]:
        rows = [self._backend.encode_to_numpy(text, allowed_special="all") for text in texts.to_pylist()]
        return np.concatenate([np.empty(0, np.uint32), *rows]), np.cumsum([0, *map(len, rows)])


@dataclass
class TransformersEncoder(Encoder):
    """For a tokenizer that is written in Python, wholly or in part."""

    tokenizer: Any

    @cached_property
    def _copy(self) -> Any:
        return copy.deepcopy(self.tokenizer)  # a call changes its settings and fills its caches

    @cached_property
    def size(self) -> int:
        return int(max(self._copy.get_vocab().values())) + 1

    @cached_property
    def added(self) -> tuple[list[int], list[int]]:
        return _added_by(lambda text, add: self._copy(text, add_special_tokens=add)["input_ids"])

    def encode(self, texts: list[str]) -> list[Ids]:
        return [self._copy(text, add_special_tokens=False, verbose=False)["input_ids"] for text in texts]


@dataclass
class CallableEncoder(Encoder):
    function: Callable[[list[str]], Any]
    vocab_size: int

    @property
    def size(self) -> int:
        return self.vocab_size

    def encode(self, texts: list[str]) -> list[Ids]:
        result: Any = self.function(texts) if texts else []
        rows = [
            np.asarray(getattr(row, "ids", row)) for row in (result["input_ids"] if hasattr(result, "keys") else result)
        ]
        if len(rows) != len(texts) or any(row.ndim != 1 or (row.size and row.dtype.kind not in "iu") for row in rows):
            raise InputError("the tokenizer must return a list of integers for each text in the list that it is given")
        if any(row.size and not 0 <= row.min() <= row.max() < self.size for row in rows):
            raise InputError(f"the tokenizer gave an id outside 0 to {self.size - 1}; check vocab_size=")
        return [row.tolist() for row in rows]


def flatten(rows: Sequence[Ids]) -> tuple[Any, Any]:
    """Returns the rows' values in one array, and their offsets."""
    offsets = np.cumsum([0, *map(len, rows)])
    return np.fromiter(chain.from_iterable(rows), np.int64, offsets[-1]), offsets


def common_length(a: Sequence[Any], b: Sequence[Any]) -> int:
    return next((i for i, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b)))


def _added_by(encode: Callable[[str, bool], list[int]]) -> tuple[list[int], list[int]]:
    bare, whole = encode("a", False), encode("a", True)
    start = next(i for i in range(len(whole) + 1) if whole[i : i + len(bare)] == bare)
    return whole[:start], whole[start + len(bare) :]
