"""flightsrv.Video."""

import random
from dataclasses import KW_ONLY, dataclass
from functools import partial

import numpy as np

from .._arrays import Shape
from .._errors import InputError
from . import resize
from .clips import Clip, check_clip, check_positive, first_of, share_of
from .container import open_stream
from .decoding import Array, Decoding, NewArray, require
from .frames import Timeline, read_frames, turn_of
from .framing import Framing, Pixels

_FORMATS = {"rgb": "rgb24", "gray": "gray"}
_ROUNDING = 0.001  # seconds; Matroska's timestamps are whole milliseconds


@dataclass(frozen=True)
class Video(Framing, Decoding):
    """Decodes a column of videos in the reader, as in `decode={"video": Video(frames=8, size=224)}`.

    A row is (frames, height, width, 3). Its frames are spread evenly over the video, unless `fps` or `stride` is given.

    Args:
        frames: How many frames to take. A video that is too short repeats some.
        fps: Take a clip, with this many frames for each second.
        stride: Take a clip, of every so many of the video's own frames.
        clip: Where the clip is in the video: at its "start", at its "center", or at "random" for each draw. For frames
            that are spread, the video is cut into equal parts, and it is where each part's frame is taken.
        size, crop, flip, scale, ratio, crop_fraction, interpolation, mode, normalize: As for `Image`. All the frames of
            a row get the same crop and flip.
        channels_first: Whether to give (frames, channels, height, width).
    """

    frames: int = 8
    _: KW_ONLY
    fps: float | None = None
    stride: int | None = None
    clip: Clip = "center"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_positive("Video", "frames", self.frames, whole=True)
        check_clip("Video", self.clip)
        if self.fps is not None:
            check_positive("Video", "fps", self.fps, whole=False)
        if self.stride is not None:
            check_positive("Video", "stride", self.stride, whole=True)
            if self.fps is not None:
                raise InputError("fps= and stride= both say how far apart the frames are; leave out one of them")
        require("video", "av", resize.LIBRARY)

    @property
    def shape(self) -> Shape:
        return (int(self.frames), *self.picture_shape(self.canvas))

    @property
    def padded_axes(self) -> tuple[int, ...]:
        return tuple(axis + 1 for axis in self.picture_padded_axes)

    def decode(self, file: Array, draw: random.Random, new: NewArray) -> Array:
        from av.video.reformatter import VideoReformatter

        shares = [share_of(self.clip, draw) for _ in range(self.frames)]
        with open_stream(file, "video") as stream:
            frames = read_frames(stream, partial(self._choose, shares))
            aspect = stream.sample_aspect_ratio or 1  # of a pixel, which on a DVD is not square
        # The size may change within a video.
        turn, height, width = turn_of(frames[0]), frames[0].height, max(round(frames[0].width * aspect), 1)
        window = self.window(turn.size((height, width)), draw)
        out, reformatter = new((len(frames), *self.picture_shape(window.size))), VideoReformatter()
        for frame, place in zip(frames, out, strict=True):
            pixels = reformatter.reformat(frame, width, height, _FORMATS[self.mode], threads=1).to_ndarray()
            self.render(Pixels(np.atleast_3d(pixels), turn), window, place)
        return out

    def _choose(self, shares: list[float], timeline: Timeline) -> list[int]:
        starts, steps = timeline.starts, np.arange(self.frames)
        if self.stride is not None:
            first = first_of(shares[0], len(starts), (self.frames - 1) * self.stride + 1)
            indexes = np.minimum(first + steps * self.stride, len(starts) - 1)
        elif self.fps is not None:
            offsets = steps / self.fps
            first = int(_shown_at(timeline, shares[0] * max(timeline.end - offsets[-1], 0)))
            indexes = _shown_at(timeline, starts[first] + offsets)
        else:
            indexes = _shown_at(timeline, (steps + shares) * timeline.end / self.frames)
        return list(map(int, indexes))


def _shown_at(timeline: Timeline, times: Array | float) -> Array:
    """Returns the index of the frame that is on the screen at each time."""
    slack = min(_ROUNDING, timeline.end / len(timeline.starts) / 4)
    return np.asarray(np.searchsorted(timeline.starts, times + slack, "right") - 1)
