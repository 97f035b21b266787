"""Fetches a few rows, and lays them out as a table."""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from ..._arrays import Field, rows_of
from ..._client import JSON, Server, calls
from ..._errors import Error
from .cells import Cells, text

_ROWS, _COLUMNS = 8, 30
_BYTES = 32 << 20  # no further row is fetched after this many, and no column that alone has more in a row
_SECONDS = 2.0  # for the rows, and as much again for their pictures
_LEFT = 'style="text-align:left;vertical-align:middle"'


def table_html(server: Server, request: JSON, description: JSON, fields: Sequence[Field], rows: int, title: str) -> str:
    """Returns the table. If the server fails, it has only its heading, and the reason."""
    columns, others = description["columns"][:_COLUMNS], len(description["columns"]) - _COLUMNS
    mean_row_bytes = description["bytes"] // max(description["rows"], 1)
    wanted = [column["name"] for column in columns if not _is_large(column, fields, mean_row_bytes)]
    fetched: list[dict[str, Any]] = []
    notes = [f"{others:,} more columns are not shown."] * (others > 0)
    try:
        # A notebook should not wait for a server to come back.
        fetched.extend(_first_rows(replace(server, timeout=0), request | {"columns": wanted}, rows if wanted else 0))
    except (Error, OSError) as error:
        notes.append(f"The rows cannot be shown: {error}")
    if len(wanted) < len(columns):
        notes.append("Columns marked … are too large to show.")

    cells = Cells(fields, description["columns"], time.monotonic() + _SECONDS)
    head = "".join(
        f"<th {_LEFT}>{text(column['name'])}<br><small>{text(_type(column))}</small></th>" for column in columns
    )
    lines = []
    for number, row in enumerate(fetched):
        shown = (cells.html(row[name], name) if name in row else "…" for name in (column["name"] for column in columns))
        lines.append(f"<tr><th>{number}</th>{''.join(f'<td {_LEFT}>{cell}</td>' for cell in shown)}</tr>")
    return (
        # Without these classes, Jupyter would typeset any text between dollar signs.
        f'<div class="tex2jax_ignore mathjax_ignore" style="overflow-x:auto"><p>{text(title, 300)}</p>'
        f"<table><thead><tr><th></th>{head}</tr></thead><tbody>{''.join(lines)}</tbody></table>"
        f"{''.join(f'<p>{text(note, 500)}</p>' for note in notes)}</div>"
    )


def _first_rows(server: Server, request: JSON, count: int) -> Iterator[dict[str, Any]]:
    deadline, size = time.monotonic() + _SECONDS, 0
    for index in range(min(count, _ROWS)):
        for batch, _ in server.gather(calls.get, request | {"rows": [index]}):
            size += batch.get_total_buffer_size()
            yield from rows_of(batch)
        if size > _BYTES or time.monotonic() > deadline:
            return


def _is_large(column: JSON, fields: Sequence[Field], mean_row_bytes: int) -> bool:
    """The size of text and files is not recorded. They count as large if the dataset's rows are."""
    for field in fields:
        if f"{field.name}.".startswith(f"{column['name']}.") and field.layout != "sparse":
            values = math.prod(size or 1 for size in field.max_shape or field.shape)
            if values * field.numpy_dtype.itemsize > _BYTES or (field.dtype == "binary" and mean_row_bytes > _BYTES):
                return True
    return False


def _type(column: JSON) -> str:
    return f"{column['dtype']} {tuple(column['shape'])}" if column["shape"] else str(column["dtype"])
