"""The CPU time of a clip or of a few frames, beside that of decoding the whole file."""

import io
import random
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import flightsrv
from bench import report

_RATE, _AUDIO_SECONDS = 44100, 180
_FPS, _VIDEO_SECONDS, _HEIGHT, _WIDTH = 30, 60, 360, 640
_DRAWS = 10


def measure(rounds: int) -> None:
    print("\nAudio: 3 minutes of stereo at 44.1 kHz, to mono at 16 kHz")
    for name, container, codec in [("FLAC", "flac", "flac"), ("MP3", "mp3", "libmp3lame"), ("M4A", "ipod", "aac")]:
        file, clip = _sound(container, codec), flightsrv.Audio(seconds=5, clip="random")
        whole = partial(_decode, flightsrv.Audio(), file)
        _compare(rounds, name, whole, {"a clip of 5 s": partial(_decode, clip, file)})
    print("\nVideo: 1 minute of H.264 at 640 x 360, to 8 frames of 224 pixels")
    for interval in (30, 250):
        file = _film(interval)
        parts = {
            name: partial(_decode, flightsrv.Video(8, size=224, clip="random", stride=stride), file)
            for name, stride in [("spread", None), ("a clip", 4)]
        }
        _compare(rounds, f"a key frame in {interval}", partial(_decode_all_frames, file), parts)


def _compare(rounds: int, label: str, whole: Callable[[int], None], parts: dict[str, Any]) -> None:
    times: dict[str, list[float]] = {}
    for _ in range(rounds):
        for name, run in {"a full decode": whole, **parts}.items():
            draws, start = 1 if run is whole else _DRAWS, time.process_time()
            for seed in range(draws):
                run(seed)
            times.setdefault(name, []).append((time.process_time() - start) * 1000 / draws)
    for name, values in times.items():
        report.line(f"{label}, {name}", report.spread(values, "ms"))


def _decode(decoding: flightsrv.Audio | flightsrv.Video, file: bytes, seed: int) -> None:
    decoding.decode(np.frombuffer(file, np.uint8), random.Random(seed), lambda shape: np.empty(shape, decoding.dtype))


def _decode_all_frames(file: bytes, seed: int) -> None:
    """Unlike the other side, this neither converts nor resizes any frame."""
    import av

    with av.open(io.BytesIO(file), "r") as container:
        container.streams.video[0].codec_context.thread_count = 1
        for _ in container.decode(video=0):
            pass


def _sound(container: str, codec: str) -> bytes:
    import av

    count = _RATE * _AUDIO_SECONDS
    samples = np.sin(np.arange(count) / 20) / 3 + np.random.default_rng(0).normal(0, 0.02, (2, count))
    frame = av.AudioFrame.from_ndarray(samples.astype(np.float32), "fltp", "stereo")
    frame.sample_rate, frame.pts = _RATE, 0
    with av.open(file := io.BytesIO(), "w", container) as output:
        stream: Any = output.add_stream(codec, _RATE)
        output.mux(stream.encode(frame) + stream.encode(None))
    return file.getvalue()


def _film(key_interval: int) -> bytes:
    """A camera that pans over a photograph."""
    import av
    from sklearn.datasets import load_sample_images

    scene = np.tile(load_sample_images().images[0], (2, 3, 1))
    with av.open(file := io.BytesIO(), "w", "mp4") as output:
        stream: Any = output.add_stream("libx264", _FPS, {"g": str(key_interval), "preset": "veryfast"})
        stream.height, stream.width = _HEIGHT, _WIDTH
        for number in range(_FPS * _VIDEO_SECONDS):
            top, left = int(200 + 200 * np.sin(number / 50)), int(350 + 350 * np.cos(number / 70))
            pixels = scene[top : top + _HEIGHT, left : left + _WIDTH].copy()
            output.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        output.mux(stream.encode(None))
    return file.getvalue()
