"""Decodes chosen frames of a video, each from the key frame before it."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from .container import packets_of
from .decoding import Array
from .geometry import UPRIGHT, Turn

_WITHOUT_TIMESTAMPS = {"asf", "avi", "m4v", "mpegvideo"}  # FFmpeg guesses when their frames are shown
_DEFAULT_FPS = 25  # FFmpeg's, for a file that states none


class Timeline(NamedTuple):
    """When each frame appears and when the last one ends, in seconds from the first."""

    starts: Array
    end: float


Choice = Callable[[Timeline], list[int]]


def read_frames(stream: Any, choose: Choice) -> list[Any]:
    """Returns the frames that `choose` numbers.

    The packets tell the frames' number and times without being decoded. A header may lack those, or be wrong.
    """
    import av

    packets = list(packets_of(stream))
    with suppress(av.InvalidDataError):  # a packet that is marked as a key frame may not be one
        if frames := _by_timestamps(stream, packets, choose):
            return frames
    return _by_counting(stream, packets, choose)


def _by_timestamps(stream: Any, packets: list[Any], choose: Choice) -> list[Any] | None:
    """Returns None if the timestamps do not identify the frames."""
    stamps = [packet.pts for packet in packets]
    keys = [place for place, packet in enumerate(packets) if packet.is_keyframe]
    is_guessed = stream.container.format.name in _WITHOUT_TIMESTAMPS and stream.codec_context.has_b_frames
    if not keys or is_guessed or None in stamps or len(set(stamps)) < len(stamps):
        return None
    key_stamps = [stamps[key] for key in keys]
    # A video that was cut may have packets that are not shown, or that lack their key frame.
    shown = [at for at in range(keys[0], len(packets)) if stamps[at] >= key_stamps[0] and not packets[at].is_discard]
    if not shown or key_stamps != sorted(key_stamps):
        return None
    shown.sort(key=stamps.__getitem__)
    tick = float(stream.time_base)
    starts = np.array([stamps[place] - stamps[shown[0]] for place in shown]) * tick
    last = (packets[shown[-1]].duration or 0) * tick or starts[-1] / max(len(shown) - 1, 1)
    places = [shown[index] for index in choose(Timeline(starts, starts[-1] + last))]

    # The key frame is found by time, because a frame that is stored after one may be shown before it.
    runs = _merged((keys[bisect_right(key_stamps, stamps[place]) - 1], place) for place in places)
    wanted = {stamps[place] for place in places}
    found: dict[int, Any] = {}
    for first, final in runs:
        found |= {
            frame.pts: frame for frame in _decode(stream, packets[first : final + 1], wanted) if frame.pts in wanted
        }
    return [found[stamps[place]] for place in places] if len(found) == len(wanted) else None


def _merged(runs: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
    merged: list[tuple[int, int]] = []
    for first, final in sorted(runs):
        if merged and first <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(merged[-1][1], final)
        else:
            merged.append((first, final))
    return merged


def _by_counting(stream: Any, packets: list[Any], choose: Choice) -> list[Any]:
    """Decodes all frames, and takes them to be evenly spaced. It does so again if they are not one for each packet."""
    fps = float(stream.guessed_rate or stream.average_rate or _DEFAULT_FPS)
    count = len(packets)
    for _ in range(2):
        if count == 0:
            break
        indexes, found, expected = choose(Timeline(np.arange(count) / fps, count / fps)), {}, count
        count = 0
        for frame in _decode(stream, packets):
            if count in indexes:
                found[count] = frame
            count += 1
        if count == expected:
            return [found[index] for index in indexes]
    raise ValueError("it has no frames that can be decoded")


def _decode(stream: Any, packets: Sequence[Any], wanted: set[int] | None = None) -> Iterator[Any]:
    """Starts the decoder afresh. It may skip frames whose timestamps are not wanted."""
    codec = stream.codec_context
    codec.flush_buffers()
    # In HEVC, a frame that is marked as no reference may still be one for a higher layer.
    may_skip = codec.name == "h264"
    for packet in chain(packets, [None]):
        if may_skip:
            codec.skip_frame = "NONREF" if packet is not None and wanted and packet.pts not in wanted else "DEFAULT"
        yield from codec.decode(packet)


def turn_of(frame: Any) -> Turn:
    """Returns how a player turns and mirrors the frame, as for a phone's video."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return UPRIGHT
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()  # (x, y) is shown at (ax + cy, bx + dy)
    return Turn(True, c < 0, b < 0) if abs(b) > abs(a) else Turn(False, a < 0, d < 0)
