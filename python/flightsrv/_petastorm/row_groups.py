"""Finds the row groups of a source, which Petastorm shuffles as wholes."""

import os
from collections.abc import Sequence

import pyarrow as pa

from .._client.server import Location, local_path

_MOST_GROUPS = 50_000  # so that a request stays within a server's default --max-request


def row_groups_of(urls: Sequence[Location], rows: int) -> list[int]:
    """Returns the rows of each, if the source is Parquet on this machine. Otherwise the cache's own will do."""
    import pyarrow.dataset

    sizes: list[int] = []
    for url in urls:
        if (path := local_path(url)) is None:
            return []
        try:
            files = pyarrow.dataset.dataset(path, pa.schema([]), "parquet").get_fragments()
            for file in sorted(files, key=lambda file: os.fsencode(file.path)):
                sizes += [group.num_rows for group in file.row_groups]
        except (OSError, pa.ArrowException):  # a glob, or another format
            return []
    return sizes if sum(sizes) == rows and len(sizes) <= _MOST_GROUPS else []
