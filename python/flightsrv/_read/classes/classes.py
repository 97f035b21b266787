"""A column's classes: those on a server, and those that a deployed model uses without one."""

import bisect
import json
import numbers
import os
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ..._arrays import is_text
from ..._client import JSON, Server, calls
from ..._errors import InputError, NotFoundError

CLASS_COLUMN = "class"
_NUMBERS_KEY = b"flightsrv.numbers"
_MAX_LISTED = 1 << 16  # the most classes that a served schema lists


class Classes(Sequence[Any]):
    """A column's classes, text or integers, in the order of their numbers. It needs no server.

    A reader's `classes` has one for each of its labels, and `transforms={"encode": {column: classes}}` takes it back.

    Args:
        values: The classes.
        unseen: The number of any other value. Without it, such a value is an error.
        null: The number of a null. Without it, a null stays None.
    """

    def __init__(self, values: Iterable[Any], *, unseen: int | None = None, null: int | None = None) -> None:
        self._values, self.unseen, self.null = _as_array(values), unseen, null

    def __len__(self) -> int:
        return len(self._values)

    def __getitem__(self, number: Any) -> Any:
        found = self._values[number]
        return found.to_pylist() if isinstance(number, slice) else found.as_py()

    def __iter__(self) -> Iterator[Any]:
        return (value.as_py() for value in self._values)

    def __repr__(self) -> str:
        return f"<flightsrv.Classes, {len(self):,} from {self[:3]}, unseen={self.unseen}, null={self.null}>"

    @cached_property
    def _sorted(self) -> Any:
        """The numbers, sorted by class. A dict of millions of classes would take ten times the memory."""
        return pc.sort_indices(self._values).to_numpy()

    def encode(self, value: Any) -> Any:
        """Returns the number of a value, or a list of numbers for an iterable or an array."""
        if convert := next((name for name in ("to_pylist", "as_py", "tolist") if hasattr(value, name)), None):
            value = getattr(value, convert)()
        if isinstance(value, Iterable) and not isinstance(value, str | bytes):
            return [self.encode(element) for element in value]
        if value is None or (value == value) is not True:  # pandas has NaN or NA for a null
            return self.null
        kind, kind_name = (str, "text") if is_text(self._values.type) else (numbers.Real, "integers")
        if len(self) and not isinstance(value, kind):
            raise InputError(f"the classes are {kind_name}, and {value!r:.60} is not; convert it")
        at = bisect.bisect_left(self._sorted, value, key=self.__getitem__)
        if at < len(self) and self[self._sorted[at]] == value:
            return int(self._sorted[at])
        if self.unseen is None:
            raise InputError(f"{value!r:.60} is not among the classes; to give it a number, set their `unseen`")
        return self.unseen

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a Parquet file whose row `i` has the class of number `i`."""
        metadata = {_NUMBERS_KEY: json.dumps({"unseen": self.unseen, "null": self.null})}
        pq.write_table(pa.table({CLASS_COLUMN: self._values}, metadata=metadata), path, use_dictionary=False)

    @staticmethod
    def load(path: str | os.PathLike[str]) -> "Classes":
        table = pq.ParquetFile(path).read()
        if _NUMBERS_KEY not in (table.schema.metadata or {}):
            raise InputError(f"{path} was not written by Classes.save; pass its column to flightsrv.Classes")
        return Classes(table[CLASS_COLUMN], **json.loads(table.schema.metadata[_NUMBERS_KEY]))


class ServedClasses(Classes):
    """Classes that are downloaded on first use. A pickle holds only those that the schema listed."""

    def __init__(self, server: Server, numbering: JSON, listed_classes: Sequence[Any] | None = None) -> None:
        self.server, self.numbering, self.null = server, numbering, numbering.get("null")
        self.unseen = numbering["encoding"].get("unseen")
        self._listed = listed_classes

    def __len__(self) -> int:
        return int(self.numbering["count"])

    def __reduce__(self) -> Any:
        return ServedClasses, (self.server, self.numbering, self._listed)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ServedClasses) and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.digest)

    @property
    def digest(self) -> str:
        return str(self.numbering["digest"])

    @property
    def source(self) -> JSON:
        """The keys of an "encode" transform that give these classes."""
        return {key: value for key, value in self.numbering["encoding"].items() if key != "unseen"}

    def for_schema(self) -> Sequence[Any] | None:
        return self if len(self) > _MAX_LISTED else tuple(self._download().to_pylist()) or None

    def fetch(self) -> Classes:
        """Downloads the classes, without caching them."""
        return Classes(self._download(), unseen=self.unseen, null=self.null)

    @cached_property
    def _values(self) -> pa.Array:
        return self._download()

    def _download(self) -> pa.Array:
        if self._listed is not None:
            return _as_array(self._listed)
        if (listed := self.source.get("classes")) is not None:
            return _as_array(map(int, listed) if self.numbering["integers"] else listed)
        try:
            pages = self.server.gather(calls.classes, self.source)
        except NotFoundError:
            raise NotFoundError(
                f"the {len(self):,} classes of {self.numbering['field']!r} were in a dataset that has been deleted; "
                "convert it again, and save reader.classes before you delete it"
            ) from None
        kind = next((page.type for page in pages if page.type == pa.uint64()), pages[0].type)
        return _as_array(pa.concat_arrays([page.cast(kind) for page in pages]))


def _as_array(values: Iterable[Any]) -> pa.Array:
    """Returns an array of large_string, int64 or uint64."""
    remedy = "give a list of text, or of integers, with no null"
    try:
        if isinstance(values, Classes):
            return values._values
        if isinstance(values, pa.ChunkedArray):
            values = values.combine_chunks()
        array = values if isinstance(values, pa.Array) else calls.class_array(_as_list(values))
    except (pa.ArrowException, OverflowError, TypeError):
        raise InputError(f"{values!r:.80} cannot be classes; {remedy}") from None
    as_text = is_text(array.type) or not len(array)
    if array.null_count or not (as_text or pa.types.is_integer(array.type)):
        raise InputError(f"{values!r:.80} cannot be classes; {remedy}")
    return array.cast(pa.large_string() if as_text else array.type if array.type == pa.uint64() else pa.int64())


def _as_list(values: Any) -> list[Any]:
    if isinstance(values, str | set | frozenset):  # a set's order differs from run to run
        raise TypeError
    return list(values.tolist() if hasattr(values, "tolist") else values)


def find_conflict(ours: Classes, theirs: Classes, *, is_label: bool) -> str | None:
    """Describes a number that means two things, or returns None. Labels that share no class are different tasks."""
    a, b = ours._values, theirs._values
    if a.type != b.type:  # one file's codes may all look like numbers
        a, b = a.cast(pa.large_string()), b.cast(pa.large_string())
    common = min(len(a), len(b))
    if (first := pc.index(pc.not_equal(a[:common], b[:common]), True).as_py()) >= 0:
        if is_label and not pc.any(pc.is_in(_lower(a), _lower(b))).as_py():
            return None
        return f"{first} stands for {ours[first]!r:.60} here, and for {theirs[first]!r:.60} there"
    short, long, places = (ours, theirs, ("there", "here")) if len(a) < len(b) else (theirs, ours, ("here", "there"))
    if short.unseen is not None and len(long) > max(short.unseen, common):
        number = max(short.unseen, common)
        return f"{long[number]!r:.60} is {number} {places[0]}, and {short.unseen} as an unseen value {places[1]}"
    if short.null is not None and common <= short.null < len(long):
        return f"{short.null} stands for {long[short.null]!r:.60} {places[0]}, and for a null {places[1]}"
    return None


def _lower(values: pa.Array) -> pa.Array:
    return pc.utf8_lower(values) if is_text(values.type) else values
