"""flightsrv.Audio, against full decodes and against libsndfile."""

import functools
import io
import pickle
import random
import socket

import numpy as np
import pytest
import soundfile
import soxr
from recordings import audio_file, decode, sound, video_file

from flightsrv import Audio, InputError, Video
from flightsrv._media import samples

SECONDS = 10


def with_libsndfile(signal, rate, kind, subtype=None):
    with soundfile.SoundFile(file := io.BytesIO(), "w", rate, len(signal), subtype, format=kind) as output:
        for start in range(0, signal.shape[1], 8192):  # its Vorbis encoder overflows the stack on a long block
            output.write(signal.T[start : start + 8192])
    return file.getvalue()


# The rate, the channels, the writer, and whether a clip is found by seeking.
FORMATS = {
    "WAV": (44100, 2, functools.partial(with_libsndfile, kind="WAV"), True),
    "WAV at an odd rate": (11127, 1, functools.partial(with_libsndfile, kind="WAV", subtype="PCM_24"), True),
    "ADPCM": (16000, 1, functools.partial(with_libsndfile, kind="WAV", subtype="IMA_ADPCM"), False),
    "FLAC": (8000, 1, functools.partial(with_libsndfile, kind="FLAC"), True),
    "Vorbis": (22050, 2, functools.partial(with_libsndfile, kind="OGG"), True),
    "Opus": (48000, 1, functools.partial(audio_file, container="ogg", codec="libopus"), True),
    "MP3": (44100, 2, functools.partial(with_libsndfile, kind="MP3"), True),
    "M4A": (16000, 1, functools.partial(audio_file, container="ipod", codec="aac"), True),
    "video": (16000, 1, functools.partial(audio_file, container="mp4", codec="aac", picture=True), True),
    "AIFF": (22050, 2, functools.partial(with_libsndfile, kind="AIFF"), True),
    "AU": (8000, 1, functools.partial(with_libsndfile, kind="AU", subtype="ULAW"), False),
    "FLAC in Ogg": (16000, 1, functools.partial(audio_file, container="oga", codec="flac"), True),
    "WebM": (48000, 1, functools.partial(audio_file, container="webm", codec="libopus"), False),
}


@functools.cache
def file_in(name):
    rate, channels, write, _ = FORMATS[name]
    return write(sound(SECONDS, rate, channels), rate)


@pytest.fixture
def decoded(monkeypatch):
    """The seconds of each frame that is decoded."""
    seconds, original = [], samples._decode

    def counting(stream):
        for frame in original(stream):
            seconds.append(frame.samples / frame.sample_rate)
            yield frame

    monkeypatch.setattr(samples, "_decode", counting)
    return seconds


@pytest.mark.parametrize("name", FORMATS)
def test_a_recording_is_resampled_and_mixed_down(name):
    rate, channels, _, _ = FORMATS[name]
    wanted = soxr.resample(sound(SECONDS, rate, channels).mean(axis=0), rate, 16000)
    found = decode(Audio(), file_in(name))
    assert (found.dtype, found.ndim) == (np.float32, 1)
    assert 0 <= len(found) - len(wanted) < 1024  # some codecs fill their last block
    assert np.corrcoef(found[: len(wanted)], wanted)[0, 1] > 0.995  # a shift of one sample gives less than 0.98
    assert found.std() == pytest.approx(wanted.std(), rel=0.02)


@pytest.mark.parametrize("name", FORMATS)
def test_a_clip_is_a_slice_of_the_whole(name, decoded):
    file = file_in(name)
    whole = decode(Audio(), file)
    slack = len(whole) - 16000
    ends = [31, 2]  # seeds whose first draws are near 0 and near 1
    cases = [("start", 0, 0), ("center", 0, (slack + 1) // 2)]
    cases += [("random", seed, int(random.Random(seed).random() * (slack + 1))) for seed in [*ends, 0, 1, 3]]
    for clip, seed, start in cases:
        decoded.clear()
        found = decode(Audio(seconds=1, clip=clip), file, seed)
        np.testing.assert_allclose(found, whole[start : start + 16000], atol=1e-4)
        assert (sum(decoded) < SECONDS / 2) == (FORMATS[name][3] or clip == "start")


@pytest.mark.parametrize(
    ("container", "codec"),
    [("adts", "aac"), ("asf", "wmav2"), ("3gp", "aac"), ("flv", "libmp3lame"), ("mpeg", "mp2"), ("mpegts", "ac3")],
)
def test_formats_that_keep_the_encoder_s_delay(container, codec):
    signal = sound(4, 44100)
    file = audio_file(signal, 44100, container, codec, options={"b": "128000"})
    found = decode(Audio(44100), file)
    assert abs(len(found) - signal.shape[1]) <= 4096
    delay = np.correlate(found[:12_000], signal[0, 4000:8000]).argmax() - 4000
    assert np.corrcoef(found[4000 + delay :][:160_000], signal[0, 4000:164_000])[0, 1] > 0.98
    assert_clips_are_slices(file)


def test_the_length_of_an_mp3_is_not_taken_from_its_bit_rate():
    signal = sound(SECONDS, 16000)
    signal[:, 16000:] *= np.arange(signal.shape[1] - 16000) % 16000 < 500  # the start has the most bits
    file = audio_file(signal, 16000, "mp3", "libmp3lame", {"write_xing": "0"}, {"abr": "1", "b": "48000"})
    whole = decode(Audio(), file + bytes(range(256)))  # nor do bytes after its end matter
    start = (len(whole) - 15999) // 2
    assert len(whole) >= SECONDS * 16000
    assert np.array_equal(decode(Audio(seconds=1, clip="center"), file), whole[start : start + 16000])


def test_lossless_samples_are_exact():
    file = with_libsndfile(sound(1, 16000, 2), 16000, "FLAC")
    wanted, _ = soundfile.read(io.BytesIO(file), dtype="float32")
    assert np.array_equal(decode(Audio(channels=2), file), wanted.T)
    assert np.array_equal(decode(Audio(seconds=5, clip="random"), file), wanted.mean(axis=1))


@pytest.mark.parametrize("count", [0, 1, 10])
def test_a_very_short_recording(count):
    file = with_libsndfile(np.ones((1, count)) / 2, 48000, "WAV")
    assert decode(Audio(seconds=1, clip="center"), file).shape == (-(-count // 3),)


@pytest.mark.parametrize("channels", [1, 3, 6, 8, 9, 32])
def test_channels(channels):
    signal = sound(0.1, 16000, channels)
    file = with_libsndfile(signal, 16000, "WAV", "FLOAT")
    np.testing.assert_allclose(decode(Audio(), file), signal.mean(axis=0), atol=1e-6)
    assert np.array_equal(decode(Audio(channels=channels), file).reshape(channels, -1), signal)
    stereo = decode(Audio(channels=2), file)
    assert stereo.shape == (2, 1600)
    loud = with_libsndfile(np.full((channels, 100), 0.9), 16000, "WAV", "FLOAT")
    assert decode(Audio(channels=2), loud).max() == pytest.approx(0.9)
    if channels > 1:
        with pytest.raises(ValueError, match=f"has {channels} channels, not 4"):
            decode(Audio(channels=4), file)


def test_surround_sound_keeps_its_sides():
    signal = np.zeros((6, 100), "f")
    signal[[0, 4]] = 0.5  # front left and back left
    left, right = decode(Audio(channels=2), audio_file(signal, 16000))
    assert (left.min() > 0.3, right.any()) == (True, False)


def mp3(rate, channels, **muxing):
    return audio_file(sound(4, rate, channels), rate, "mp3", "libmp3lame", muxing)


def assert_clips_are_slices(file):
    whole = decode(Audio(), file)
    for seed in range(12):
        start = int(random.Random(seed).random() * (len(whole) - 15999))
        found = decode(Audio(seconds=1, clip="random"), file, seed)
        np.testing.assert_allclose(found, whole[start : start + 16000], atol=1e-4)


@pytest.mark.parametrize("junk", [bytes(300), b"junk" * 75, random.Random(0).randbytes(300)], ids=lambda junk: junk[0])
def test_an_mp3_goes_on_after_junk(junk):
    good = mp3(44100, 2)
    file = good[:20_000] + junk + good[20_000:]
    found, wanted = decode(Audio(), file), decode(Audio(), good)
    assert len(found) == len(wanted)
    assert np.mean(abs(found - wanted) > 1e-3) < 0.05
    assert_clips_are_slices(file)


@pytest.mark.parametrize("muxing", [{}, {"write_xing": "0", "id3v2_version": "0"}], ids=["tags", "bare"])
@pytest.mark.parametrize(
    "forms",
    [
        [(44100, 2), (44100, 2)],
        [(44100, 2), (44100, 1)],
        [(44100, 1), (44100, 2)],
        [(44100, 2), (22050, 2)],
        [(44100, 2), (22050, 1), (48000, 2)],
    ],
    ids=str,
)
def test_mp3s_that_were_joined(forms, muxing):
    files = [mp3(*form, **muxing) for form in forms]
    found, file = decode(Audio(channels=2), b"".join(files)), b"".join(files)
    parts = [decode(Audio(channels=2), each) for each in files]
    assert found.shape[1] / 16000 == pytest.approx(4 * len(files), rel=0.03)
    np.testing.assert_allclose(found[:, :60_000], parts[0][:, :60_000], atol=1e-4)
    np.testing.assert_allclose(found[:, -60_000:].std(axis=1), parts[-1][:, -60_000:].std(axis=1), rtol=0.02)
    assert_clips_are_slices(file)


def test_tags_in_another_encoding_do_not_matter():
    with soundfile.SoundFile(file := io.BytesIO(), "w", 16000, 1, format="WAV") as output:
        output.title = "cafe"
        output.write(np.zeros(100))
    assert len(decode(Audio(), file.getvalue().replace(b"cafe", "café".encode("latin-1")))) == 100


def test_a_file_without_sound_is_explained():
    flac = file_in("FLAC")
    for file, message in [
        (b"", "it is empty"),
        (b"<html>Not found</html>", "starts with b'<html>"),
        (video_file(range(2)), "it has no audio"),
        (flac[:20_000] + bytes(5000) + flac[25_000:], "Invalid data|damaged"),
        (flac[:20_000], "Invalid data|cut short"),
    ]:
        with pytest.raises(ValueError, match=message):
            decode(Audio(), file)


@pytest.mark.parametrize("decoding", [Audio(), Video()])
def test_a_playlist_is_not_followed(decoding, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "other.mp4").write_bytes(file_in("video"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        segments = [tmp_path / "other.mp4", f"http://127.0.0.1:{listener.getsockname()[1]}/other.mp4"]
        lists = [f"#EXTM3U\n#EXT-X-TARGETDURATION:10\n#EXTINF:10,\n{name}\n#EXT-X-ENDLIST\n" for name in segments]
        for playlist in [*lists, "ffconcat version 1.0\nfile other.mp4\n"]:
            with pytest.raises(ValueError, match="is not a file that holds"):
                decode(decoding, playlist.encode())
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


@pytest.mark.parametrize(
    "options",
    [
        {"rate": 0},
        {"rate": 16e3},
        {"seconds": -1},
        {"seconds": "5"},
        {"clip": "end"},
        {"clip": "random"},
        {"channels": True},
    ],
    ids=str,
)
def test_a_bad_option_is_named(options):
    with pytest.raises(InputError, match=f"{next(iter(options))}="):
        Audio(**options)


def test_it_pickles():
    assert pickle.loads(pickle.dumps(Audio(8000, seconds=2))) == Audio(8000, seconds=2)
