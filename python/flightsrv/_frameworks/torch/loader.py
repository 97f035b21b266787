"""Our DataLoader, with the hooks that Lightning and Accelerate look for."""

import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NoReturn

from torch.utils.data import DataLoader, Sampler

from ..._call_stack import caller_counts_iterations
from ..._errors import InputError
from ..._read.controls import Controls
from ..._read.feed import Feed
from ..._read.options import loader_options, whole_number
from ..._read.position.iteration import Iteration
from . import accelerate, lightning
from .dataset import TorchDataset
from .workers import Workers, unchanged


class _EpochSampler(Sampler[None]):
    """Lightning announces an epoch only to `loader.sampler`."""

    def __init__(self, feed: Feed) -> None:
        self._feed = feed

    def __iter__(self) -> Iterator[None]:
        return itertools.repeat(None)

    def set_epoch(self, epoch: int) -> None:
        if not caller_counts_iterations():
            lightning.follow(self._feed, whole_number("epoch", epoch, 0))


class TorchLoader(Controls, DataLoader[Any]):
    """A DataLoader that can save and resume its place. `make_torch_dataloader` makes one."""

    use_stateful_dataloader = True  # so Accelerate's save_state and load_state include it

    def __init__(self, dataset: TorchDataset, collate_fn: Callable[[Any], Any] | None = None, **options: Any) -> None:
        # Its own attributes describe a plain loader, for the libraries that build a copy from them.
        options.setdefault("batch_size", None)
        DataLoader.__init__(self, dataset, collate_fn=collate_fn or unchanged, **options)
        self._feed, self._workers = dataset._feed, Workers(dataset._feed)
        vars(self)["sampler"] = _EpochSampler(self._feed)

    def __iter__(self) -> Any:
        return iter(self.dataset) if isinstance(self.dataset, _PreparedDataset) else self._iterate()

    def _iterate(self) -> Iteration:
        # Lightning and others set attributes such as worker_init_fn on a loader that is made already.
        workers, options = self._workers, loader_options(self)
        return self._feed.iterate(lambda start: workers.steps(start, options))

    @property
    def total_batch_size(self) -> int | None:
        """The rows in a full step of all shards together, as Accelerate's loaders have it."""
        size: int | None = self._feed.settle().request["batch_size"]
        return size and size * self._feed.sharding.shards

    @property
    def total_dataset_length(self) -> int:
        """The rows in an epoch of all shards together. `len(loader.dataset)` counts this shard's batches."""
        return self._feed.settle().rows(self._feed.cursor.origin)

    def _options(self) -> dict[str, Any]:
        """Returns DataLoader's options as they were before any `prepare`."""
        return loader_options(self.dataset._loader if isinstance(self.dataset, _PreparedDataset) else self)

    @property
    def _has_function(self) -> bool:
        return self._feed.pipeline.calls_user or self._options()["collate_fn"] is not unchanged

    def __getitems__(self, indices: Any) -> NoReturn:
        """PyTorch calls this if a trainer was given the loader as its dataset."""
        raise InputError(
            "this is a loader of whole batches, not a dataset of rows; give it to flightsrv.hf.Trainer in place of "
            "transformers.Trainer, or pass the converter itself as the dataset"
        )

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        super().load_state_dict(state)
        lightning.align_batch_count(self)

    def close(self) -> None:
        super().close()
        self._workers.close()

    @property
    def _is_accelerate_prepared(self) -> bool:
        """Accelerate leaves a loader with this mark alone. It reads it in `prepare`, so we prepare the loader then."""
        if accelerate.is_running():
            self._prepare()
        return True

    @_is_accelerate_prepared.setter
    def _is_accelerate_prepared(self, _: bool) -> None:
        pass

    def _prepare(self, finish: Callable[[Any], Any] = unchanged) -> None:
        """Moves the workers and options into `dataset`, since `skip_first_batches` builds a new loader on that."""
        if not isinstance(self.dataset, _PreparedDataset):
            accelerate.prepare(self._feed)
            inner = TorchLoader(TorchDataset(self._feed), **loader_options(self))
            inner._workers = self._workers
            vars(self).update(loader_options(DataLoader(self.dataset, None, collate_fn=unchanged)))
            vars(self)["dataset"], self.multiprocessing_context = _PreparedDataset(inner, finish), None


class _PreparedDataset(TorchDataset):
    """The batches of a loader, as Accelerate's own loaders would give them."""

    def __init__(self, loader: TorchLoader, finish: Callable[[Any], Any]) -> None:
        super().__init__(loader._feed)
        self._loader, self._finish = loader, finish

    def __iter__(self) -> Iterator[Any]:
        if skipped := accelerate.batches_skipped(self):
            self._move_to_trainers_start()
            yield from itertools.repeat(None, skipped)  # which the outer loader drops
            if not accelerate.skip(self._feed, skipped):
                return
        yield from accelerate.batches(self._feed, self._loader._iterate(), self._finish)
