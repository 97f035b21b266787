"""Several datasets that are read as one."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

from .._arrays import Schema, Target, leaves_of
from .._client import JSON, Server, calls
from .._errors import InputError
from .._read import Feed, history_of, name_of, repeats_of, request
from .._read.options import Options
from .reader_factory import ReaderFactory

_ONLY_INDEXES = {"row_index": True, "columns": ["_source"], "batch_size": 1, "shuffle": False, "order": 2}


class Mixture(ReaderFactory):
    """Datasets that are read as one, each with its share of the rows or tokens. `flightsrv.mix` makes one."""

    def __init__(self, server: Server, sources: list[JSON], by: str | None = None) -> None:
        self._sources, self._names, self._by = [], [], by
        for source in request.mix_of(sources):
            found = server.describe(source["dataset"])
            self._sources.append(source | {"dataset": found["id"]})
            self._names.append(name_of(found))
        self._description = {"id": None, "name": " + ".join(self._names)}
        # The sources may differ in columns that a reader will leave out.
        with self._naming_sources():
            _, about = server.ask(calls.plan, {"mix": self._sources, **({"mix_by": by} if by else {}), **_ONLY_INDEXES})
        self._draws: list[JSON] = about["sources"]
        self._server, self._rows = server.with_replicas(about["replicas"], first=False), about["steps"]
        self._history = history_of(self._server, ",".join(source["dataset"] for source in self._sources))

    @property
    def schema(self) -> Schema:
        """The columns of the mixed rows. It raises if a source lacks any of them."""
        served, about = self._server.ask(
            calls.plan, {"mix": self._sources, "batch_size": 1, "shuffle": False, "order": 2}
        )
        return Schema(leaf.field for leaf in leaves_of(served, about["columns"]))

    @property
    def repeats(self) -> dict[str, float]:
        """How many times a row of each source is read on average, in an epoch of the default length."""
        return repeats_of(self._names, self._draws)

    def __len__(self) -> int:
        """The rows that the sources have together, which is the default `epoch_length`."""
        return int(self._rows)

    def __getitem__(self, index: Any) -> NoReturn:
        raise TypeError("a mix draws its rows anew in each epoch, so none has an index; use make_torch_dataloader")

    def __repr__(self) -> str:
        shares = (f"{name!r}: {source['weight']:g}" for name, source in zip(self._names, self._sources, strict=True))
        by, width = f" by {self._by}" if self._by else "", max(map(len, self.repeats))
        lines = (
            f"{name:<{width}}  {draws['rows']:>13,} rows, read {times:,.2f} times in an epoch"
            for (name, times), draws in zip(self.repeats.items(), self._draws, strict=True)
        )
        return "\n".join([f"<flightsrv.Mixture {{{', '.join(shares)}}}{by}, {len(self):,} rows>", *lines])

    def _feed(self, options: Options, target: Target) -> Feed:
        if options.mix is not None or options.mix_by is not None:
            raise InputError("this is a mix already; for other weights, make another with flightsrv.mix")
        options = copy.copy(options)  # unlike `replace`, this keeps `defaults`
        options.mix, options.mix_by = self._sources, self._by
        with self._naming_sources():
            return super()._feed(options, target)

    @contextmanager
    def _naming_sources(self) -> Iterator[None]:
        """Puts the sources' names into an error, since the server knows them only by their ids."""
        try:
            yield
        except InputError as error:
            for name, source in zip(self._names, self._sources, strict=True):
                error.args = (str(error).replace(f'"{source["dataset"]}"', f'"{name}"'),)
            raise
