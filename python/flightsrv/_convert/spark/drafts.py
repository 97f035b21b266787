"""Uploads one dataset from many processes, each a partition of it."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import chain

import pyarrow as pa

from ..._client import calls
from ..._client.calls import JSON
from ..._client.server import Server
from ..._errors import Error, log
from ..upload import send

Receipt = str | None  # None for a partition that has no rows

_RENEW_SECONDS = 5.0


@dataclass(frozen=True)
class Draft:
    """A dataset that is not published yet. It pickles, and works in any process that reaches its cache."""

    server: Server
    id: str
    options: JSON
    replicas: tuple[str, ...]

    def renew(self) -> None:
        self.server.ask(calls.act, "renew", {"draft": self.id})

    def put(self, partition: int, batches: Iterable[pa.RecordBatch]) -> Receipt:
        """Uploads a partition. That may be done again: only the receipt that is committed counts."""
        draft = self._on_replica(partition)
        draft.renew()  # so that no row is computed for a server that is away, or has another cache
        rest = iter(batches)
        first = next(rest, None)
        return None if first is None else draft._send(partition, first.schema, chain([first], rest))

    def _on_replica(self, partition: int) -> "Draft":
        turn = partition % (len(self.replicas) or 1)
        return replace(self, server=self.server.knowing(self.replicas[turn:] + self.replicas[:turn], first=True))

    def put_nothing(self, schema: pa.Schema) -> Receipt:
        """Checks the options against the columns, and returns the one receipt of a dataset with no rows."""
        return self._send(0, schema, ())

    def _send(self, partition: int, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> str:
        command = {**self.options, "draft": self.id, "partition": partition}
        return str(send(self.server, command, schema, batches)["receipt"])

    def rewrite(self, receipt: Receipt, like: str) -> Receipt:
        body = {"draft": self.id, "receipt": receipt, "like": like}
        return str(self.server.ask(calls.act, "rewrite", body)["receipt"])

    def commit(self, receipts: list[Receipt], rewrite: Callable[[list[Receipt], str], list[Receipt]]) -> JSON:
        """Returns the description. `rewrite` is to have `Draft.rewrite` called for each receipt, wherever it likes."""
        receipts = list(receipts)
        while True:
            answer = self.server.ask(calls.act, "commit", {**self.options, "draft": self.id, "receipts": receipts})
            if "dataset" in answer:
                return dict(answer["dataset"])
            rewritten = rewrite([receipts[index] for index in answer["rewrite"]], answer["like"])
            for index, receipt in zip(answer["rewrite"], rewritten, strict=True):
                receipts[index] = receipt


@contextmanager
def drafting(server: Server, options: JSON) -> Iterator[Draft]:
    """Keeps a draft from being collected during the block, and then deletes what of it was not published."""
    replicas, ended = tuple(server.ask(calls.act, "replicas", {})), threading.Event()
    server = server.knowing(replicas, first=False)
    draft = Draft(server, server.ask(calls.act, "begin", {})["draft"], options, replicas)

    def keep() -> None:
        while not ended.wait(_RENEW_SECONDS):
            with suppress(Error):  # the next may succeed, and the commit tells if the draft was lost
                draft.renew()

    keeper = threading.Thread(target=keep, name="flightsrv-draft", daemon=True)
    keeper.start()
    try:
        yield draft
    finally:
        ended.set()
        keeper.join()
        try:
            server.ask(calls.act, "end", {"draft": draft.id})
        except Error as error:
            log.warning("flightsrv: what the conversion no longer needs stays until flightsrv gc (%s)", error)
