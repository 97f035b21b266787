"""Tells how often a mix repeats the rows of each source."""

from collections.abc import Iterable, Sequence

from .._client import JSON


def name_of(description: JSON) -> str:
    """Returns a dataset's name, or else that of the nearest dataset that it was mapped from, or else its short id."""
    name, origin = description["name"], description.get("origin", {})
    while not name and "map" in origin:
        name, origin = origin["map"].get("input_name"), origin["map"].get("from", {})
    return str(name or description["id"][:12])


def repeats_of(names: Iterable[str], sources: Sequence[JSON], epochs: int = 1) -> dict[str, float]:
    """Returns how many times a row of each source is read on average. `sources` is from the server's plan."""
    repeats: dict[str, float] = {}
    for i, (name, source) in enumerate(zip(names, sources, strict=True)):
        key = f"{name} (source {i})" if name in repeats else name  # views of one dataset have its name
        repeats[key] = epochs * source["drawn"] / max(source["rows"], 1)
    return repeats
