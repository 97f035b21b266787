"""Our DataLoader, with the hooks that Lightning and Accelerate look for."""

import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NoReturn

from torch.utils.data import DataLoader, Sampler

from ..._call_stack import caller_counts_iterations
from ..._errors import InputError
from ..._read import BaseReader, Feed, loader_options, whole_number
from ..._read.position import Iteration
from . import accelerate, collators, lightning
from .dataset import TorchDataset
from .workers import Workers, unchanged


class _EpochSampler(Sampler[None]):
    """Receives the epoch from Lightning, which passes it only to `loader.sampler`."""

    def __init__(self, feed: Feed) -> None:
        self._feed = feed

    def __iter__(self) -> Iterator[None]:
        return itertools.repeat(None)

    def set_epoch(self, epoch: int) -> None:
        if not caller_counts_iterations():
            lightning.follow(self._feed, whole_number("epoch", epoch, 0))


class TorchLoader(BaseReader, DataLoader[Any]):
    """A DataLoader that can save and resume its position. `make_torch_dataloader` makes one."""

    use_stateful_dataloader = True  # so Accelerate's save_state and load_state include it

    def __init__(self, dataset: TorchDataset, collate_fn: Callable[[Any], Any] | None = None, **options: Any) -> None:
        # The attributes describe a plain loader, because some libraries build a copy from them.
        options.setdefault("batch_size", None)
        DataLoader.__init__(self, dataset, collate_fn=collate_fn or unchanged, **options)
        if collate_fn:
            collators.for_feed(collate_fn, dataset._feed)  # fail now if it does not suit the batches
        self._feed, self._workers = dataset._feed, Workers(dataset._feed)
        vars(self)["sampler"] = _EpochSampler(self._feed)

    def __iter__(self) -> Any:
        return iter(self.dataset) if isinstance(self.dataset, _PreparedDataset) else self._iterate()

    def _iterate(self) -> Iteration:
        # Read the options now, because Lightning and others set some, such as worker_init_fn, later.
        workers, options = self._workers, loader_options(self)
        return self._feed.iterate(lambda start: workers.steps(start, options))

    @property
    def total_batch_size(self) -> int | None:
        """The rows in a full step of all shards together, as on Accelerate's loaders."""
        size: int | None = self._feed.sync_shard().request["batch_size"]
        return size and size * self._feed.sharding.shards

    @property
    def total_dataset_length(self) -> int:
        """The rows in an epoch of all shards together. `len(loader.dataset)` counts this shard's batches."""
        return self._feed.sync_shard().rows(self._feed.cursor.next_start)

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
        """Stops Accelerate from wrapping this loader. Its `prepare` reads this, so the loader prepares itself here."""
        if accelerate.is_running():
            self._prepare()
        return True

    @_is_accelerate_prepared.setter
    def _is_accelerate_prepared(self, _: bool) -> None:
        pass

    def _prepare(self, finish: Callable[[Any], Any] = unchanged) -> None:
        """Moves the workers and options into `dataset`, because `skip_first_batches` builds a new loader on that."""
        if not isinstance(self.dataset, _PreparedDataset):
            accelerate.prepare(self._feed)
            inner = TorchLoader(TorchDataset(self._feed), **loader_options(self))
            inner._workers = self._workers
            vars(self).update(loader_options(DataLoader(self.dataset, None, collate_fn=unchanged)))
            vars(self)["dataset"], self.multiprocessing_context = _PreparedDataset(inner, finish), None


class _PreparedDataset(TorchDataset):
    """A loader's batches, as a loader that Accelerate has prepared gives them."""

    def __init__(self, loader: TorchLoader, finish: Callable[[Any], Any]) -> None:
        super().__init__(loader._feed)
        self._loader, self._finish = loader, finish

    def __iter__(self) -> Iterator[Any]:
        if skipped := accelerate.batches_skipped(self):
            self._move_to_trainers_start()
            yield from itertools.repeat(None, skipped)  # the outer loader drops these
            if not accelerate.skip(self._feed, skipped):
                return
        yield from accelerate.batches(self._feed, self._loader._iterate(), self._finish)
