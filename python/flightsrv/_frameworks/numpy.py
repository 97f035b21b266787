"""The reader for NumPy and JAX."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

from .._arrays import infer, register_with_jax
from .._read import BaseReader, Feed

_INFERRED_BATCHES = 16


class Reader(BaseReader):
    """Batches of NumPy arrays, read and transformed in the background. `make_reader` makes one."""

    def __init__(self, feed: Feed) -> None:
        self._feed = feed

    def __iter__(self) -> Iterator[Any]:
        if "jax" in sys.modules:
            register_with_jax()
        return self._feed.iterate(self._feed.delivered)

    def __len__(self) -> int:
        """The batches in the next iteration."""
        return self._count(self._feed.cursor.next_start)


def infer_spec(batches: Iterable[Any]) -> Any:
    """Returns the TensorFlow signature of batches: a `tf.TypeSpec` for each array, in the same dicts and tuples.

    A dimension on which the batches agree is kept, and any other is None, as the first always is. It reads all of a
    list, and the first 16 batches of another iterable. Given a Reader, it also knows which dimensions can vary.
    """
    from .tensorflow import to_signature

    if isinstance(batches, Reader):
        return to_signature(batches._feed.pipeline.signature(batches._feed.sample))
    return to_signature(infer(batches if isinstance(batches, Sequence) else islice(batches, _INFERRED_BATCHES)))
