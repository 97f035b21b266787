"""Writes audio and video files, and decodes them in full for comparison."""

import io
import random
from fractions import Fraction

import av
import numpy as np


def decode(decoding, file, seed=0):
    view = np.frombuffer(file, np.uint8)
    return decoding.decode(view, random.Random(seed), lambda shape: np.empty(shape, decoding.dtype))


def sound(seconds, rate, channels=1):
    """Returns (channels, samples) of a rising tone with bursts of noise, in which no part is like another."""
    time = np.arange(round(seconds * rate)) / rate
    noise = np.random.default_rng(0).normal(0, 0.05, (channels, len(time))) * (time % 0.7 < 0.2)
    return (0.4 * np.sin(2 * np.pi * (200 + 40 * time) * time) / np.arange(1, channels + 1)[:, None] + noise).astype(
        "f"
    )


def audio_file(samples, rate, container="wav", codec="pcm_f32le", muxing=None, options=None, picture=False):
    with av.open(file := io.BytesIO(), "w", container, container_options=muxing or {}) as output:
        layout = {1: "mono", 2: "stereo", 6: "5.1", 8: "7.1"}[len(samples)]
        stream = output.add_stream(codec, rate, options or {}, layout=layout)
        if picture:
            video = output.add_stream("libx264", 1, width=16, height=16)
            for _ in range(samples.shape[1] // rate):
                output.mux(video.encode(av.VideoFrame.from_ndarray(np.zeros((16, 16, 3), np.uint8))))
            output.mux(video.encode(None))
        frame = av.AudioFrame.from_ndarray(samples.T.reshape(1, -1).copy(), "flt", layout)
        frame.sample_rate, frame.pts = rate, 0
        output.mux(stream.encode(frame))
        output.mux(stream.encode(None))
    return file.getvalue()


def picture(number, height=48, width=64):
    """A moving gradient, with the frame's number in its top row of blocks."""
    y, x = np.mgrid[:height, :width]
    pixels = np.stack([(x + number) % width * 255 // width, y * 255 // height, np.full_like(x, 90)], -1)
    pixels[: height // 4] = (number >> (x[: height // 4] * 8 // width) & 1)[..., None] * 255
    return pixels.astype(np.uint8)


def numbers_of(frames):
    height, width = frames.shape[1:3]
    return ((frames[:, height // 8, width // 16 :: width // 8, 1] > 128) @ (1 << np.arange(8))).tolist()


def video_file(
    stamps, container="mp4", codec="libx264", fps=30, muxing=None, options=None, prepare=None, size=(48, 64)
):
    """`stamps` are the frames' times, in units of 1 / fps."""
    with av.open(file := io.BytesIO(), "w", container, container_options=muxing or {}) as output:
        stream = output.add_stream(codec, fps, {"g": "12"} | (options or {}), height=size[0], width=size[1])
        if prepare:
            prepare(stream)
        for number, stamp in enumerate(stamps):
            frame = av.VideoFrame.from_ndarray(picture(number, *size))
            frame.pts, frame.time_base = stamp, Fraction(1, fps)
            output.mux(stream.encode(frame))
        output.mux(stream.encode(None))
    return file.getvalue()


def all_frames(file):
    with av.open(io.BytesIO(file)) as container:
        return np.array([frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)])
