"""Converts a frame whose columns name files."""

import os
import re
import tempfile
from contextlib import ExitStack

import pyarrow as pa

from .._client import JSON, Server, local_path
from .._errors import Error
from . import paths
from .frames.frame import Frame
from .progress import track

# A file of this name gives no default name, and a frame has none either.
_FILE_NAME = " .arrows"


def convert(server: Server, frame: Frame, options: JSON, cleanup: ExitStack, progress: bool) -> JSON:
    """Writes the frame to a file, because the binary reads the named files, and an upload cannot bring them."""
    table = os.path.join(cleanup.enter_context(tempfile.TemporaryDirectory()), _FILE_NAME)
    with pa.ipc.new_stream(table, frame.schema) as writer:
        for batch in track(frame.read(), "reading", frame.rows, progress):
            writer.write_batch(batch)
    files = {column: [_absolute(folder) for folder in folders] for column, folders in options["files"].items()}
    try:
        return paths.convert(server, [table], options | {"files": files}, progress)
    except Error as error:
        error.args = (re.sub(f'(source )?"{re.escape(table)}"', "the frame", str(error)),)
        raise


def _absolute(folder: str) -> str:
    path = local_path(folder)
    return os.path.abspath(path) if path else folder
