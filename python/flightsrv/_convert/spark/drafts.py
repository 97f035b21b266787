"""Uploads one dataset from many processes, one partition from each."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import chain

import pyarrow as pa

from ..._client import JSON, Server, calls
from ..._errors import Error, log
from .. import upload

Receipt = str | None  # None for a partition that has no rows

_RENEW_SECONDS = 5.0


@dataclass(frozen=True)
class Draft:
    """A dataset that is not published yet. It can be pickled, and used by any process that reaches its cache."""

    server: Server
    id: str
    options: JSON
    replicas: tuple[str, ...]

    def renew(self) -> None:
        self.server.ask(calls.act, "renew", {"draft": self.id})

    def put(self, partition: int, batches: Iterable[pa.RecordBatch]) -> Receipt:
        """Uploads a partition. It is safe to repeat, because only the committed receipt counts."""
        first_replica = partition % (len(self.replicas) or 1)
        replicas = self.replicas[first_replica:] + self.replicas[:first_replica]
        draft = replace(self, server=self.server.with_replicas(replicas, first=True))
        draft.renew()  # fail before computing any row if the server is down or has another cache
        rest = iter(batches)
        first = next(rest, None)
        return None if first is None else draft.send(partition, first.schema, chain([first], rest))

    def send(self, partition: int, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> str:
        command = {**self.options, "draft": self.id, "partition": partition}
        return str(upload.send(self.server, command, schema, batches)["receipt"])

    def rewrite(self, receipt: Receipt, like: str) -> Receipt:
        body = {"draft": self.id, "receipt": receipt, "like": like}
        return str(self.server.ask(calls.act, "rewrite", body)["receipt"])

    def commit(self, receipts: list[Receipt], rewrite: Callable[[list[Receipt], str], list[Receipt]]) -> JSON:
        """Publishes the dataset, and returns its description. `rewrite` must run `Draft.rewrite` on each receipt."""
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
    """Keeps a new draft alive during the block, and then deletes whatever was not published."""
    replicas, ended = tuple(server.ask(calls.act, "replicas", {})), threading.Event()
    server = server.with_replicas(replicas, first=False)
    draft = Draft(server, server.ask(calls.act, "begin", {})["draft"], options, replicas)

    def keep_renewing() -> None:
        while not ended.wait(_RENEW_SECONDS):
            with suppress(Error):  # if the draft is lost, the commit reports it
                draft.renew()

    renewer = threading.Thread(target=keep_renewing, name="flightsrv-draft", daemon=True)
    renewer.start()
    try:
        yield draft
    finally:
        ended.set()
        renewer.join()
        try:
            server.ask(calls.act, "end", {"draft": draft.id})
        except Error as error:
            log.warning("flightsrv: what the conversion no longer needs stays until flightsrv gc (%s)", error)
