"""The methods that the readers of all frameworks share."""

import bisect
import copy
from collections.abc import Mapping
from typing import Any, TypeVar

from .._arrays import Schema
from .._client import calls
from .classes.classes import Classes
from .feed import Feed
from .options import whole_number
from .position import Position
from .repeats import name_of, repeats_of

Self = TypeVar("Self", bound="BaseReader")


class BaseReader:
    _feed: Feed

    @property
    def schema(self) -> Schema:
        """The fields after the transform, and before `features` and `label` pick from them; or of `batch_format`."""
        return self._feed.pipeline.schema(self._feed.sample)

    @property
    def classes(self) -> dict[str, Classes]:
        """The classes of each field that has any, to save beside the model. They need no server afterwards."""
        return dict(self._feed.classes)

    @property
    def epoch(self) -> int:
        """The epoch of the next batch. It advances when an epoch's last batch is handed over."""
        return self._feed.cursor.epoch

    @property
    def steps_per_epoch(self) -> int:
        """The batches in the whole current epoch. It is the same on every shard."""
        return self._feed.sync_shard().whole_epoch(self._feed.cursor.position)

    @property
    def steps_left(self) -> int:
        """The batches that are left in the epoch, after those handed over."""
        steps = self._feed.sync_shard().steps(self._feed.cursor.epoch_start)
        return len(steps) - bisect.bisect_left(steps, self._feed.cursor.position.step)

    @property
    def repeats(self) -> dict[str, float]:
        """For a mix, how many times a row of each source is read on average, in all of `num_epochs`.

        With `num_epochs=None` it is for one epoch. It is empty for a single dataset.
        """
        epochs, start = self._feed.sync_shard(), self._feed.cursor.next_start
        if "mix" not in epochs.request:
            return {}
        names = (name_of(epochs.server.describe(dataset)) for dataset in start.dataset.split(","))
        _, about = epochs.server.ask(calls.plan, epochs.at(Position(start.dataset, start.epoch)))
        return repeats_of(names, about["sources"], epochs.num_epochs or 1)

    def __len__(self) -> int:
        """The batches in a whole iteration, even after a resume, because Keras and others ask only once."""
        start = self._feed.cursor.next_start
        return self._count(Position(start.dataset, start.epoch))

    def _count(self, start: Position) -> int:
        if (count := self._feed.sync_shard().count(start)) is None:
            raise TypeError("with num_epochs=None there is no end, and so no length; see steps_per_epoch")
        return count

    def __bool__(self) -> bool:
        return True

    def set_epoch(self, epoch: int) -> None:
        """Sets the epoch of the next iteration. In the epoch of a loaded state, it keeps the position."""
        self._feed.cursor.set_epoch(whole_number("epoch", epoch, 0))

    def state_dict(self, *, after: int | None = None) -> dict[str, Any]:
        """Returns the position after the last batch handed over, as small JSON that is the same on every rank.

        If your own code reads ahead, pass as `after` the number of this iteration's batches that were trained on.
        """
        cursor = self._feed.cursor
        return self._feed.save(cursor.position if after is None else cursor.after(whole_number("after", after, 0)))

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Starts the next iteration from a state, saved with any number of shards and any batch size."""
        self._feed.cursor.load(self._feed.restore(state))
        self._feed.trainer_epochs.saved = state.get("trainer_epoch")

    @property
    def request(self) -> dict[str, Any]:
        """The request that this reader began or resumed with, for all shards. `flightsrv head --request` takes it."""
        request = self._feed.sync_shard().at(self._feed.resumed)
        return copy.deepcopy({key: value for key, value in request.items() if key != "shard" and value is not None})

    def replay(self, *, epoch: int, step: int, shard: int | None = None) -> dict[str, Any]:
        """Returns the batch of any step, by default of this shard, without moving the reader.

        It is a dict of NumPy arrays from just before `transform`, and `_row` has each row's index in the dataset.
        """
        self._feed.sync_shard()
        shard = self._feed.sharding.shard if shard is None else whole_number("shard", shard, 0)
        return self._feed.replay(whole_number("epoch", epoch, 0), whole_number("step", step, 0), shard)

    def close(self) -> None:
        """Ends all running iterations, and the hold on the dataset. Dropping the reader does the same."""
        self._feed.close()

    def __enter__(self: Self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        feed, at = self._feed, self._feed.cursor.position
        dataset = feed.description["name"] or ",".join(id[:12] for id in at.dataset.split(","))
        feed.sharding.update()
        shard = f"shard {feed.sharding.shard} of {feed.sharding.shards}"
        return f"<flightsrv.{type(self).__name__} of {dataset!r}, {shard}, epoch {at.epoch}>"
