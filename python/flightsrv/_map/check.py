"""Implements check=True: compares a few cached rows with what the function gives now."""

from typing import Any

from .._arrays import parse_within
from .._client import JSON
from .._errors import InputError
from .._read import indexing
from .function import are_equal
from .job import Job
from .piece_mapper import PieceMapper

_FEW_ROWS = 4
_TOLERANCE = 1e-3  # a model's floats vary with the device and the size of the batch


def check(job: Job, pieces: list[JSON], result: JSON) -> None:
    """Takes all the map's pieces, and the description of its result."""
    mapper, has_all_rows = _check_piece(job, pieces[0], result), not result.get("skipped")
    if has_all_rows and set(job.kept) - set(mapper.returned):  # then each row has kept its index
        for index in sorted({len(pieces) // 2, len(pieces) - 1} - {0}):
            _check_piece(job, pieces[index], result)


def _check_piece(job: Job, piece: JSON, result: JSON) -> PieceMapper:
    """Tries a few rows first. If they differ, that may be only because the function looks at its whole batch."""
    whole = min(job.batch_size, piece["rows"])
    for rows in sorted({min(_FEW_ROWS, whole), whole}):
        mapper = PieceMapper(job, piece["first"])
        try:
            fresh = _output(mapper, rows)
        except InputError:
            if rows == whole:
                raise
            continue
        indices = range(result["rows"])[piece["first"] :][: len(fresh)]
        difference = _difference(
            fresh, indexing.fetch(job.server, {"dataset": result["id"]}, list(indices)), piece["first"]
        )
        if not difference and fresh:
            break
    if difference:
        raise InputError(
            f"{job.key.name} no longer gives what is cached: {difference}. It depends on something that its key "
            "does not cover, or on chance; to map the rows again, pass a new version="
        )
    return mapper


def _output(mapper: PieceMapper, rows: int) -> list[dict[str, Any]]:
    return [
        {field.name: parse_within(row[field.name], field.type) for field in batch.schema}
        for batch in mapper.batches(rows, lambda rows: None)
        for row in batch.to_pylist(maps_as_pydicts="lossy")
    ]


def _difference(fresh: list[dict[str, Any]], cached: list[dict[str, Any]], first: int) -> str | None:
    for index, (new, old) in enumerate(zip(fresh, cached, strict=False), first):
        for name, value in new.items():
            if name not in old or not are_equal(value, old[name], _TOLERANCE):
                return f"in row {index}, {name!r} was {old.get(name)!r:.80} and is now {value!r:.80}"
    return "it now gives more rows" if len(fresh) > len(cached) else None
