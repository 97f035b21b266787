"""Opens the bytes of an audio or video file with FFmpeg, which may then read nothing else."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any, Literal

from .decoding import Array

# Each of these holds its own media. Playlists, such as hls, dash and concat, name other files and URLs.
_FORMATS = (
    "aac,ac3,aiff,amr,ape,asf,au,avi,caf,dv,eac3,flac,flv,gif,h264,hevc,ivf,m4v,matroska,mov,mp3,mpeg,mpegts,"
    "mpegvideo,mxf,nistsphere,nut,ogg,rm,w64,wav,wv,yuv4mpegpipe"
)
_OPTIONS = {"format_whitelist": _FORMATS, "protocol_whitelist": "none"}


class _MemoryFile:
    """Unlike BytesIO, it does not copy the bytes."""

    def __init__(self, file: Array) -> None:
        self._bytes, self._at = file.data, 0

    def read(self, size: int) -> bytes:
        data = bytes(self._bytes[self._at : self._at + size])
        self._at += len(data)
        return data

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._at = max((0, self._at, len(self._bytes))[whence] + offset, 0)
        return self._at

    def close(self) -> None:
        """Older releases of PyAV keep this object until a garbage collection, and it would keep the whole batch."""
        self._bytes = memoryview(b"")

    def tell(self) -> int:
        return self._at


@contextmanager
def open_stream(file: Array, kind: Literal["audio", "video"]) -> Iterator[Any]:
    """Gives the file's main stream of that kind, as a stream of PyAV."""
    import av

    if file.ndim != 1:
        raise ValueError(f"it is an array of shape {file.shape}, not the bytes of a file")
    source: Any = _MemoryFile(file)
    # Older releases of PyAV fail on a title or an artist that is not in UTF-8.
    lenient: dict[str, Any] = (
        {"metadata_errors": "ignore"} if hasattr(av.container.Container, "metadata_errors") else {}
    )
    try:
        container = av.open(source, "r", container_options=_OPTIONS, **lenient)
    except av.FFmpegError:
        found = f"it starts with {bytes(file[:16])!r}" if len(file) else "it is empty"
        raise ValueError(f"it is damaged, or is not a file that holds {kind}; {found}") from None
    with closing(source), container:
        stream = container.streams.best(kind)
        if stream is None or stream.disposition & av.stream.Disposition.attached_pic:  # such as an album's cover
            raise ValueError(f"it has no {kind}")
        if stream.codec_context is None:
            raise ValueError(f"FFmpeg has no decoder for its {kind}")
        stream.codec_context.thread_count = 1  # the reader has a thread for each core already
        yield stream


def packets_of(stream: Any) -> Iterator[Any]:
    """Yields the stream's packets from where it is, without the empty one that PyAV adds at the end."""
    return (packet for packet in stream.container.demux(stream) if packet.size)
