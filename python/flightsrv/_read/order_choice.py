"""The order of a run, and the number of replicas that it deals for. All ranks must have the same.

A reader settles both once, and keeps them in its requests and states. Only a fresh reader takes the number from a
server, and ranks may ask different servers at different times. So each rank checks it against all replicas before its
first batch, and again a few batches later. By then every rank has chosen, so if one chose otherwise, some check fails.
"""

import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from .._client import JSON, Attempts, Server, calls
from .._errors import Error, InputError

LATEST = 2
_ANSWER_SECONDS = 2.0


@dataclass
class Choice:
    """Copies of a reader share it, so that none checks the number again in mid-run, when the list may change."""

    is_open: bool  # the number of replicas is a server's, and has not had its last check


@dataclass(frozen=True)
class OrderOptions:
    """What the user gave. It overrides what a run began with, from its next epoch on."""

    order: int | None
    replicas: int | None

    def to_start(self, resume: Any) -> JSON:
        """Returns the keys for a reader's first request."""
        if isinstance(resume, Mapping) and resume:
            return self.to_continue({"order": resume.get("version"), "replicas": resume.get("replicas")})
        return {"order": self.order or LATEST, "replicas": self.replicas}

    def to_continue(self, saved: Mapping[str, Any]) -> JSON:
        """Returns the keys for the run that a state was saved in. One that names no order is of order 1."""
        order = self.order or saved.get("order") or 1
        return {"order": order, "replicas": None if order == 1 else self.replicas or saved.get("replicas")}


def check_replicas(server: Server, replicas: int) -> None:
    """Raises if a server would give another rank another number. It passes over those that do not answer."""
    for uri in server.uris:
        with suppress(Error):
            attempt, deadline = Attempts(replace(server, uris=(uri,))), time.monotonic() + _ANSWER_SECONDS
            (listed,) = attempt.run(calls.act, "replicas", {}, deadline)
            if (theirs := max(len(listed), 1)) != replicas:
                break
    else:
        return
    raise InputError(
        f"this reader deals its rows for {replicas} replicas, but {uri} now counts {theirs}, so the ranks may "
        "disagree, and lose and repeat rows; start again once all servers have the same --replica, "
        f"or give every rank replicas={max(replicas, theirs)}"
    )
