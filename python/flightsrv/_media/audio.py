"""flightsrv.Audio."""

import math
import random
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from .._arrays import Shape
from .._errors import InputError
from .clips import Clip, check_clip, check_positive, first_of, share_of
from .container import open_stream
from .decoding import Array, Decoding, NewArray, require
from .samples import Samples, SeekError

_FILTER_REACH = 64  # samples at the lower of the two rates; FFmpeg's resampler looks at fewer on each side


@dataclass(frozen=True)
class Audio(Decoding):
    """Decodes a column of audio files in the reader, as in `decode={"audio": Audio(rate=16000, seconds=5)}`.

    The samples are float32, from -1 to 1. A short row is padded with zeros, and `audio_length` has its length.

    Args:
        rate: The samples a second, to which every recording is resampled.
        seconds: The length of the clip. None gives the whole recording.
        clip: Where the clip is in a longer recording: at its "start", at its "center", or at "random" for each draw.
        channels: 1 gives the mean of all channels, as (samples,). A larger number gives (channels, samples).
    """

    rate: int = 16000
    _: KW_ONLY
    seconds: float | None = None
    clip: Clip = "start"
    channels: int = 1

    def __post_init__(self) -> None:
        check_positive("Audio", "rate", self.rate, whole=True)
        check_positive("Audio", "channels", self.channels, whole=True)
        check_clip("Audio", self.clip)
        if self.seconds is not None:
            check_positive("Audio", "seconds", self.seconds, whole=False)
        elif self.clip != "start":
            raise InputError(f'clip="{self.clip}" needs the length of the clip; pass one, such as seconds=5')
        require("audio", "av")

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(np.float32)

    @property
    def shape(self) -> Shape:
        return (self._length,) if self.channels == 1 else (int(self.channels), self._length)

    @property
    def padded_axes(self) -> tuple[int, ...]:
        return (len(self.shape) - 1,)

    @property
    def _length(self) -> int | None:
        return None if self.seconds is None else max(round(self.seconds * self.rate), 1)

    def decode(self, file: Array, draw: random.Random, new: NewArray) -> Array:
        clip = self._read(file, share_of(self.clip, draw))
        if self.channels == 1:
            out = new((len(clip),))
            out[...] = sum(clip.T[1:], clip[:, 0]) / clip.shape[1]  # several times faster than mean(axis=1)
        else:
            out = new((int(self.channels), len(clip)))
            out[...] = clip.T
        return out

    def _read(self, file: Array, share: float) -> Array:
        """Returns the clip as (samples, channels)."""
        with suppress(SeekError), open_stream(file, "audio") as stream:
            samples = Samples(stream)
            if not (share and self.seconds and samples.is_worth_seeking(self.seconds)):
                return self._read_from_start(samples, share)
            return self._read_by_seeking(file, samples, share)
        with open_stream(file, "audio") as stream:
            return self._read_from_start(Samples(stream), share)

    def _read_from_start(self, samples: Samples, share: float) -> Array:
        length = self._length
        stop = self._source_range(samples, 0, length)[1] if length and not share else math.inf
        whole = self._resampled(samples.from_start(stop))
        return whole if length is None else whole[first_of(share, len(whole), length) :][:length]

    def _read_by_seeking(self, file: Array, samples: Samples, share: float) -> Array:
        count, length = samples.count(), self._length or 0
        first = first_of(share, self._resampled_count(count, samples.rate), length)
        start, stop = self._source_range(samples, first, length)
        if samples.is_near_start(start):  # only a new decoder drops the encoder's delay as a full decode does
            with open_stream(file, "audio") as stream:
                start, frame = 0, Samples(stream).from_start(stop)
        else:
            frame = samples.between(start, min(stop, count))
        return self._resampled(frame)[first - start * self.rate // samples.rate :][:length]

    def _source_range(self, samples: Samples, first: int, length: int) -> tuple[int, int]:
        """Returns the file's samples that a clip depends on. They start where a sample of each rate coincides."""
        step, period = samples.rate / self.rate, samples.rate // math.gcd(samples.rate, self.rate)
        reach = _FILTER_REACH * max(step, 1)
        return max(int(first * step - reach), 0) // period * period, math.ceil((first + length) * step + reach)

    def _resampled_count(self, count: int, rate: int) -> int:
        return -(-count * int(self.rate) // rate)

    def _resampled(self, frame: Any) -> Array:
        import av

        if frame is None:
            return np.zeros((0, self.channels), np.float32)
        channels, layout = frame.layout.nb_channels, frame.layout
        if self.channels == 2 and channels > 2:
            channels, layout = 2, "stereo"
        if self.channels not in (1, channels) and channels != 1:
            raise ValueError(f"it has {channels} channels, not {self.channels}; pass channels=1 or 2 to mix them down")
        frame.pts = None
        resampler = av.AudioResampler("flt", layout, int(self.rate))
        pieces = [
            piece.to_ndarray().reshape(-1, channels) for end in (frame, None) for piece in resampler.resample(end)
        ]
        # The resampler's own count may be off by a sample, which would move a clip that is placed by it.
        count = self._resampled_count(frame.samples, frame.sample_rate)
        missing = np.zeros((max(count - sum(map(len, pieces)), 0), channels), np.float32)
        return np.concatenate([*pieces, missing])[:count]
