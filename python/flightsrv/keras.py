"""Keras callbacks that keep a dataset in step with `fit`.

dataset = data.make_tf_dataset(features="pixels", label="label")
model.fit(dataset, initial_epoch=2, epochs=5, callbacks=[flightsrv.keras.Callback(dataset)])
"""

import json
import math
import os
from pathlib import Path
from typing import Any

import keras

from ._controls import Controls
from ._cursor import Point
from ._errors import InputError

__all__ = ["BackupAndRestore", "Callback"]

_KEPT_STATES = 3  # Keras may fall back on the weights before the last, and the last may never have been written


class Callback(keras.callbacks.Callback):  # type: ignore[misc]
    """Starts a dataset in the epoch that `fit` starts in, and knows which of its batches have been trained on.

    Args:
        dataset: What `make_tf_dataset` or `make_torch_dataloader` returned. `fit` may get one derived from it, if
            that has the same number of batches.
    """

    def __init__(self, dataset: Any) -> None:
        super().__init__()
        self._follow(dataset)

    def _follow(self, dataset: Any) -> None:
        if not isinstance(dataset, Controls):
            raise InputError(
                f"the callback takes what make_tf_dataset or make_torch_dataloader returned, not a "
                f"{type(dataset).__name__}; pass the dataset as it was before any map or prefetch"
            )
        self._dataset, self._feed = dataset, dataset._feed
        self._start: Point | None = None  # of Keras's iterator, which may span several of its epochs
        self._before_epoch = self._trained = 0  # batches of that iterator

    def state_dict(self) -> dict[str, Any]:
        """Returns the dataset's state after the last batch that was trained on, however far Keras has read ahead."""
        if self._start is None:
            return self._dataset.state_dict()
        return self._feed.save(self._feed.epochs.advance(self._start, self._trained))

    def on_train_begin(self, logs: Any = None) -> None:
        super().on_train_begin(logs)
        self._start, self._trained = None, 0

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        epochs, cursor = self._feed.settle(), self._feed.cursor
        if self._start is None:
            self._start = self._start_of(epoch) if epoch and not cursor.is_chosen else cursor.origin
        elif cursor.is_chosen and self._trained in (0, epochs.count(self._start)):
            self._start, self._trained = cursor.origin, 0
        elif self._trained == epochs.count(self._start):
            self._start, self._trained = epochs.end(self._start), 0
        if self._start and not self._trained and cursor.origin != self._start:
            cursor.move(self._start)
        self._before_epoch = self._trained

    def _start_of(self, epoch: int) -> Point:
        """Returns where an unbroken `fit` would be when one of its epochs begins."""
        epochs, first = self._feed.epochs, self._feed.cursor.first
        length, steps = epochs.count(Point(first.dataset, first.epoch)), self.params.get("steps") or 0
        if length is None or epochs.num_epochs is None:
            return epochs.advance(first, epoch * steps)
        iterations, epochs_in = divmod(epoch, math.ceil(length / steps) if length and steps else 1)
        return epochs.advance(Point(first.dataset, first.epoch + iterations * epochs.num_epochs), epochs_in * steps)

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        """Counts here, so that `state_dict` is right in any callback's `on_train_batch_end`."""
        assert self._start is not None
        trained = self._before_epoch + batch + self._model.steps_per_execution  # `model` would copy JAX's state
        length = self._feed.epochs.count(self._start)
        self._trained = trained if length is None else min(trained, length)


class BackupAndRestore(Callback, keras.callbacks.BackupAndRestore):  # type: ignore[misc]
    """Keras's BackupAndRestore, which here also saves the dataset's place. `fit` goes on from the very next batch.

    Args:
        dataset: As for `Callback`.
        backup_dir: A folder for the backup.
        options: Those of `keras.callbacks.BackupAndRestore`, such as `save_freq`.
    """

    def __init__(self, dataset: Any, backup_dir: str | os.PathLike[str], **options: Any) -> None:
        keras.callbacks.BackupAndRestore.__init__(self, os.fspath(backup_dir), **options)
        self._follow(dataset)
        self._path = Path(backup_dir, "flightsrv.json")
        # By the optimizer's step, which is saved with the weights. So a crash between the two files does no harm.
        self._states: dict[str, Any] = {}

    def on_train_begin(self, logs: Any = None) -> None:
        super().on_train_begin(logs)
        self._states = json.loads(self._path.read_text()) if self._path.exists() else {}
        if state := self._states.get(self._optimizer_step()):
            self._dataset.load_state_dict(state)

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        super().on_epoch_begin(epoch, logs)
        self._epoch = self._current_epoch = epoch  # Keras would save 0 until an epoch has ended

    def _optimizer_step(self) -> str:
        return str(int(self.model.optimizer.iterations.numpy()))

    def _save_model(self) -> None:
        assert self._start is not None
        if self._trained == self._feed.epochs.count(self._start):
            self._current_epoch = self._epoch + 1  # or Keras would give this epoch the next one's rows
        self._states = dict([*self._states.items(), (self._optimizer_step(), self.state_dict())][-_KEPT_STATES:])
        self._path.parent.mkdir(parents=True, exist_ok=True)
        draft = self._path.with_suffix(f".{self._feed.sharding.shard}")
        draft.write_text(json.dumps(self._states))
        draft.replace(self._path)
        super()._save_model()
