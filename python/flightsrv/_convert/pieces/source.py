"""Finds a source of pieces in the cache, or else has its missing pieces read, and publishes it."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial

import pyarrow as pa

from ..._client import JSON, Server, failures
from ..._errors import Error, InputError, describe, warn
from ..._machine import cores
from ..frames.frame import Frame, frame_of
from ..frames.rows import NoColumnsError
from ..progress import counting_rows
from ..upload import restarting, send, wanted_types, with_json
from .calls import ask_until_done, held_call
from .piece import Piece
from .queue import Advance, PieceQueue, Runner
from .threads import Threads

_NO_ROWS = Frame(pa.schema({"_": pa.null()}), tuple)  # an upload needs a column


@dataclass(frozen=True)
class KeyedPiece:
    piece: Piece
    own_key: str  # the piece's, when the conversion began
    key: str  # a hash of that, and of all else that its rows depend on

    @classmethod
    def of(cls, piece: Piece, *recipe: str) -> "KeyedPiece":
        key = piece.key
        # With 128 bits, 100,000 keys fit in a request of a server's default size.
        return cls(piece, key, hashlib.sha256(ascii((key, recipe)).encode()).hexdigest()[:32])


@dataclass(frozen=True)
class ReadJob:
    """All that a worker needs to read pieces."""

    server: Server
    options: JSON
    types: dict[str, str]
    owner: str
    pieces: dict[int, KeyedPiece]  # those that are missing, by their places in the source

    def run(self, piece: JSON, advance: Advance) -> str:
        with held_call(self.server, "claim", {"key": piece["key"]}) as state:
            if state == "granted":
                try:
                    upload = partial(self._upload, self.pieces[piece["first"]], advance)
                    _show_warnings(restarting(self.server, upload))
                except Error as error:
                    error.args = (f"{self.describe(piece)}: {error}",)
                    raise
                except Exception as error:
                    raise InputError(f"{self.describe(piece)} failed with {describe(error)}") from error
                advance(1)
            return str(state)

    def describe(self, piece: JSON) -> str:
        return f"piece {piece['first']} ({str(self.pieces[piece['first']].piece)!r:.300})"

    def _upload(self, keyed: KeyedPiece, advance: Advance) -> JSON:
        piece = keyed.piece

        def batches() -> Iterator[pa.RecordBatch]:
            for batch in frame.read():
                advance(0)  # a thread's chance to stop
                yield batch
            if piece.key != keyed.own_key:
                raise InputError("it changed while it was being read; try again once it is written")

        with ExitStack() as cleanup:
            rows = piece.read(*piece.args)
            try:
                frame = with_json(frame_of(rows, cleanup, False), self.types)
            except NoColumnsError:
                frame = _NO_ROWS
            if not (frame.schema.names or frame.rows):
                frame = _NO_ROWS
            which = {"key": keyed.key, "owner": self.owner, "label": str(piece)[:300], "empty": frame is _NO_ROWS}
            return send(self.server, self.options | {"source_piece": which}, frame.schema, batches())


def convert(server: Server, pieces: Sequence[Piece], options: JSON, show_progress: bool, sources: list[str]) -> JSON:
    """Converts pieces whose keys alone decide their rows, and returns the dataset's description.

    A thread for each core reads them. `sources` are shown to people, so they must hold no secret.
    """
    keyed = [KeyedPiece.of(piece) for piece in pieces]
    return convert_keyed(server, keyed, options, show_progress, sources, partial(Threads, count=cores()))


def convert_keyed(
    server: Server,
    pieces: list[KeyedPiece],
    options: JSON,
    show_progress: bool,
    sources: list[str],
    new_runner: Callable[[ReadJob], Runner],
) -> JSON:
    places: dict[str, int] = {}
    for place, keyed in enumerate(pieces):
        if (first := places.setdefault(keyed.key, place)) != place:
            raise InputError(
                f"pieces {first} and {place} ({str(keyed.piece)!r:.300}) are the same, so their rows would come twice; "
                "leave one out, or if you want them twice, give it another key"
            )

    def read(state: JSON) -> list[JSON]:
        missing = {piece["first"]: pieces[piece["first"]] for piece in state["pieces"]}
        job = ReadJob(server.begun(), options, wanted_types(server, options), state["owner"], missing)
        bar = counting_rows("reading", len(pieces), len(pieces) - len(missing), show_progress, unit=" pieces")
        with closing(new_runner(job)) as runner, bar as advance:
            return PieceQueue(state["pieces"], advance).drain(runner)

    state = ask_until_done(server, "pieces", lambda: options | {"keys": list(places), "sources": sources}, read)
    _show_warnings(state)
    return dict(state["dataset"])


def _show_warnings(answer: JSON) -> None:
    for text in answer.get("warnings", ()):
        warn(failures.spell(text))
