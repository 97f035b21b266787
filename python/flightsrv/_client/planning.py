"""Waits for an epoch's plan, which takes minutes the first time that a huge dataset is packed."""

import threading
import time
from collections.abc import Iterator
from typing import Any

from .._errors import log

_FIRST_NOTE_SECONDS = 15.0
_REMIND_SECONDS = 120.0


def wait_for(call: Iterator[Any], server: str) -> list[Any]:
    """Returns a call's results. It runs in a thread, since pyarrow does not notice Ctrl-C within a call."""
    results: list[Any] = []
    errors: list[BaseException] = []

    def run() -> None:
        try:
            results.extend(call)
        except BaseException as error:
            errors.append(error)

    thread, began = threading.Thread(target=run, name="flightsrv-plan", daemon=True), time.monotonic()
    thread.start()
    thread.join(_FIRST_NOTE_SECONDS)
    while thread.is_alive():
        note = "flightsrv: %s has been planning for %.0f s; a large dataset is read once, and its plan is saved"
        log.warning(note, server, time.monotonic() - began)
        thread.join(_REMIND_SECONDS)
    if errors:
        raise errors.pop()
    return results
