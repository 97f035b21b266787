"""Petastorm's loaders for PyTorch, over a reader from `make_batch_reader`."""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from ._arrays import Batch
from ._frameworks.torch.tensors import to_tensors
from ._petastorm.reader import BatchReader, checked
from ._petastorm.rows import length
from ._read import whole_number

__all__ = ["BatchedDataLoader", "DataLoader"]

_Self = TypeVar("_Self", bound="DataLoader")


class DataLoader:
    """Gives dicts of tensors, or else passes each batch to `collate_fn` as a list of rows."""

    def __init__(
        self,
        reader: BatchReader,
        batch_size: int = 1,
        collate_fn: Callable[[list[dict[str, Any]]], Any] | None = None,
        shuffling_queue_capacity: int | None = 0,
    ) -> None:
        self.reader, self.batch_size = checked(reader), whole_number("batch_size", batch_size, 1)
        self.collate_fn, self.shuffling_queue_capacity = collate_fn, shuffling_queue_capacity
        if shuffling_queue_capacity:
            reader._rows.shuffle()

    def _deliver(self, batch: Batch) -> Any:
        if self.collate_fn is None:
            return to_tensors(batch)
        return self.collate_fn([{name: array[row] for name, array in batch.items()} for row in range(length(batch))])

    def __iter__(self) -> Iterator[Any]:
        return map(self._deliver, self.reader._pass(self.batch_size))

    def __len__(self) -> int:
        if (count := self.reader._rows.count(self.batch_size)) is None:
            raise TypeError("a loader has no length if its epochs are endless, or a transform may drop rows")
        return count

    def __bool__(self) -> bool:
        return True

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.reader.stop()


class BatchedDataLoader(DataLoader):
    """Gives dicts of tensors, or else converts each array with `transform_fn`."""

    def __init__(
        self,
        reader: BatchReader,
        batch_size: int = 1,
        transform_fn: Callable[[Any], Any] | None = None,
        shuffling_queue_capacity: int | None = 0,
    ) -> None:
        super().__init__(reader, batch_size, shuffling_queue_capacity=shuffling_queue_capacity)
        self.transform_fn = transform_fn

    def _deliver(self, batch: Batch) -> Any:
        if self.transform_fn is None:
            return to_tensors(batch)
        return {name: self.transform_fn(array) for name, array in batch.items()}
