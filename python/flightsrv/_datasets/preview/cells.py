"""Writes one value as HTML. What comes from the data is always escaped, or else a raster image."""

import html
import re
import time
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np

from ..._arrays import Field
from ..._client import JSON
from ..._errors import printable
from . import thumbnails

_CHARACTERS = 120
_ITEMS, _VALUES = 6, 24  # shown of one list or dict, and in one cell
_PICTURES = 48
_MASK_NAME = re.compile(r"(?i)mask|seg|annot|trimap|label")
_FORMATS = {
    rb"\xff\xd8\xff": "JPEG image",
    rb"\x89PNG": "PNG image",
    rb"GIF8": "GIF image",
    rb"RIFF....WEBP": "WebP image",
    rb"II[*+]\0|MM\0[*+]": "TIFF image",
    rb"....ftyp(avif|heic|mif1)": "HEIF image",
    rb"RIFF....WAVE": "WAV audio",
    rb"fLaC": "FLAC audio",
    rb"OggS": "Ogg audio",
    rb"ID3|\xff[\xe2\xe3\xf2\xf3\xfa\xfb]": "MP3 audio",
    rb"\xff[\xf1\xf9]": "AAC audio",
    rb"....ftypM4A": "M4A audio",
    rb"....ftyp": "MP4 video",
    rb"RIFF....AVI": "AVI video",
    rb"\x1a\x45\xdf\xa3": "WebM or Matroska video",
    rb"%PDF": "PDF document",
}


def text(value: str, limit: int = _CHARACTERS) -> str:
    return html.escape(printable(value[:limit])) + "…" * (len(value) > limit)


class Cells:
    """Writes the cells of one table, which share a limit on their pictures and on the time for those."""

    def __init__(self, fields: Sequence[Field], columns: list[JSON], deadline: float) -> None:
        self._classes = {field.name: field.classes for field in fields if field.classes}
        self._masks = set(_marked_masks(columns))
        self._deadline, self._pictures_left, self._values_left = deadline, _PICTURES, 0

    def html(self, value: Any, name: str) -> str:
        self._values_left = _VALUES
        return self._value(value, name)

    def _value(self, value: Any, name: str) -> str:
        self._values_left -= 1
        if isinstance(value, dict) and value.keys() == {"bytes", "path"} and isinstance(value["bytes"], bytes):
            path = f"<br><small>{text(str(value['path']))}</small>" if value["path"] else ""  # of Hugging Face
            return self._value(value["bytes"], name) + path
        if isinstance(value, dict):
            items = (f"{text(str(key))}: {self._value(item, f'{name}.{key}')}" for key, item in value.items())
            return f"{{{self._some(items, len(value))}}}"
        if isinstance(value, bytes):
            return self._picture(value, name) or _describe_file(value)
        if isinstance(value, np.ndarray) and value.ndim > 1 and (picture := self._picture(value, name)):
            return picture
        if isinstance(value, np.ndarray) and value.ndim > 1 and not 0 < value.size <= _VALUES // 2:
            return f"<i>{value.dtype} {value.shape}</i>"
        if isinstance(value, list | tuple | np.ndarray):
            return f"[{self._some((self._value(item, name) for item in value), len(value))}]"
        if value is None:
            return "<i>null</i>"
        classes = self._classes.get(name, ())
        if isinstance(value, int | np.integer) and 0 <= value < len(classes):
            return f"{text(str(classes[int(value)]))} <small>({value})</small>"
        return f"{value:.6g}" if isinstance(value, float | np.floating) else text(str(value))

    def _some(self, items: Iterator[str], count: int) -> str:
        shown: list[str] = []
        while self._values_left > 0 and len(shown) < min(count, _ITEMS):
            shown += islice(items, 1)
        return ", ".join(shown + [f"… <i>{count:,} in all</i>"] * (len(shown) < count))

    def _picture(self, value: Any, name: str) -> str | None:
        if self._pictures_left == 0 or time.monotonic() > self._deadline:
            return None
        is_mask = name in self._masks or bool(_MASK_NAME.search(name))
        tag = (thumbnails.of_file if isinstance(value, bytes) else thumbnails.of_array)(value, is_mask)
        self._pictures_left -= tag is not None
        return tag


def _marked_masks(columns: Iterable[JSON], prefix: str = "") -> Iterator[str]:
    for column in columns:
        if column.get("annotation", {}).get("kind") == "mask":
            yield prefix + column["name"]
        yield from _marked_masks(column.get("fields", ()), f"{prefix}{column['name']}.")


def _describe_file(file: bytes) -> str:
    size = f"{len(file) / 1e6:,.1f} MB" if len(file) >= 1e6 else f"{len(file):,} bytes"
    kind = next((name for start, name in _FORMATS.items() if re.match(start, file, re.DOTALL)), None)
    if kind is None and len(file) <= 32:
        return text(repr(file))
    return f"<i>{kind}, {size}</i>" if kind else f"{text(repr(file[:16]))}… <i>{size}</i>"
