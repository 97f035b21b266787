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

from ._errors import InputError
from ._read import BaseReader
from ._read.position import Position

__all__ = ["BackupAndRestore", "Callback"]

_KEPT_STATES = 3  # Keras may restore the previous weights, and the latest may not have been written


class Callback(keras.callbacks.Callback):  # type: ignore[misc]
    """Starts a dataset in the epoch that `fit` starts in, and knows which of its batches have been trained on.

    Args:
        dataset: What `make_tf_dataset` or `make_torch_dataloader` returned. `fit` may get one derived from it by
            `map`, `prefetch` or `repeat`.
    """

    def __init__(self, dataset: Any) -> None:
        super().__init__()
        self._follow(dataset)

    def _follow(self, dataset: Any) -> None:
        if not isinstance(dataset, BaseReader):
            raise InputError(
                f"the callback takes what make_tf_dataset or make_torch_dataloader returned, not a "
                f"{type(dataset).__name__}; pass the dataset as it was before any map or prefetch"
            )
        self._dataset, self._feed = dataset, dataset._feed
        self._is_training = False
        self._start: Position | None = None  # where Keras's epoch began, if that is known
        self._batches = 0  # that Keras has begun in this epoch

    def state_dict(self) -> dict[str, Any]:
        """Returns the dataset's state after the last batch that was trained on, however far Keras has read ahead."""
        if not self._is_training:
            return self._dataset.state_dict()
        if (at := self._position()) is None:
            raise InputError(
                "fit does not take the dataset's batches one by one, so its position cannot be saved; "
                "leave out take, skip and batch, and use steps_per_epoch= and the dataset's own options"
            )
        return self._feed.save(at)

    def _position(self) -> Position | None:
        start, epochs = self._start, self._feed.epochs
        if start is None or not self._batches:
            return start
        batches = min(self._batches, self.params["steps"]) if self._has_whole_iterations() else self._batches
        if self._feed.cursor.has_reached(at := epochs.advance(start, batches)):
            return at
        left = epochs.count(start)  # Keras begins a step before it finds that the input has ended
        return epochs.end(start) if left is not None and 0 < batches - left < 2 * self._steps_at_once() else None

    def _has_whole_iterations(self) -> bool:
        return self._length() is not None and self.params.get("steps") == self._length()

    def _length(self) -> int | None:
        first = self._feed.cursor.first
        return self._feed.epochs.count(Position(first.dataset, first.epoch))

    def _steps_at_once(self) -> int:
        return int(self._model.steps_per_execution)  # `model` would copy JAX's state

    def on_train_begin(self, logs: Any = None) -> None:
        super().on_train_begin(logs)
        self._is_training = False

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        epochs, cursor = self._feed.sync_shard(), self._feed.cursor
        if not self._is_training and epoch and not cursor.is_chosen:  # go to where an uninterrupted fit would be
            cursor.move(epochs.advance(cursor.first, epoch * (self.params.get("steps") or self._length() or 0)))
        self._start = self._position() if self._is_training and not cursor.is_chosen else cursor.next_start
        self._is_training, self._batches = True, 0

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        """Counts here, so that `state_dict` is right in any callback's `on_train_batch_end`."""
        self._batches = batch + self._steps_at_once()


class BackupAndRestore(Callback, keras.callbacks.BackupAndRestore):  # type: ignore[misc]
    """Keras's BackupAndRestore, which also saves the dataset's position, so `fit` resumes at the next batch.

    Args:
        dataset: As for `Callback`.
        backup_dir: A folder for the backup.
        options: Those of `keras.callbacks.BackupAndRestore`, such as `save_freq`.
    """

    def __init__(self, dataset: Any, backup_dir: str | os.PathLike[str], **options: Any) -> None:
        keras.callbacks.BackupAndRestore.__init__(self, os.fspath(backup_dir), **options)
        self._follow(dataset)
        self._path = Path(backup_dir, "flightsrv.json")
        # Keyed by the optimizer's step, which is saved with the weights, so a crash between the two files is safe.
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
        state = self.state_dict()
        has_ended = self._has_whole_iterations() and state["between_epochs"] and not state["epochs_done"]
        if has_ended or self._batches >= (self.params.get("steps") or math.inf):
            self._current_epoch = self._epoch + 1  # or Keras would repeat this epoch, with the next one's rows
        self._states = dict([*self._states.items(), (self._optimizer_step(), state)][-_KEPT_STATES:])
        self._path.parent.mkdir(parents=True, exist_ok=True)
        temporary = self._path.with_suffix(f".{self._feed.sharding.shard}")
        temporary.write_text(json.dumps(self._states))
        temporary.replace(self._path)
        super()._save_model()
