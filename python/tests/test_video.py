"""flightsrv.Video, against full decodes. Each frame of these videos shows its own number."""

import functools
import io
import pickle

import av
import numpy as np
import pytest
from harness import encode
from recordings import all_frames, audio_file, decode, numbers_of, sound, video_file

from flightsrv import Image, InputError, Video
from flightsrv._media import frames

B_FRAMES = {"x264-params": "bframes=3:b-adapt=0:scenecut=0"}
OPEN_GOP = {"x264-params": "bframes=3:b-adapt=0:scenecut=0:open-gop=1"}
FORMATS = {
    "MP4": {"options": B_FRAMES},
    "open groups": {"options": OPEN_GOP},
    "intra refresh": {"options": {"x264-params": "intra-refresh=1"}},
    "fragments": {"options": B_FRAMES, "muxing": {"movflags": "frag_keyframe+empty_moov"}},
    "HEVC": {"codec": "libx265", "options": {"x265-params": "log-level=none:pools=none"}},
    "Matroska": {"container": "matroska", "options": OPEN_GOP},
    "live WebM": {"container": "webm", "codec": "libvpx-vp9", "muxing": {"live": "1"}, "options": {"cpu-used": "8"}},
    "transport stream": {"container": "mpegts", "options": B_FRAMES},
    "MPEG-2": {"container": "mpeg", "codec": "mpeg2video", "options": {"bf": "2"}},
    "AVI": {"container": "avi", "codec": "mpeg4"},
    "AVI with B-frames": {"container": "avi", "options": B_FRAMES},
    "MPEG-1": {"container": "mpeg", "codec": "mpeg1video"},
    "MPEG-1 without a container": {"container": "mpeg1video", "codec": "mpeg1video", "options": {"bf": "2"}},
    "M4V": {"container": "ipod", "options": B_FRAMES},
    "MPEG-4 without a container": {"container": "m4v", "codec": "mpeg4", "options": {"bf": "2"}},
    "FLV": {"container": "flv", "codec": "flv"},
    "FLV with H.264": {"container": "flv", "options": B_FRAMES},
    "WMV": {"container": "asf", "codec": "wmv2"},
    "WMV with B-frames": {"container": "asf", "codec": "mpeg4", "options": {"bf": "2"}},
    "3GP": {"container": "3gp", "codec": "mpeg4"},
    "MTS": {"container": "mpegts", "options": B_FRAMES, "muxing": {"mpegts_m2ts_mode": "1"}},
    "no container": {"container": "h264", "options": B_FRAMES},
}


@functools.cache
def file_in(name):
    return video_file(range(96), **FORMATS[name])


@pytest.mark.parametrize("name", FORMATS)
def test_frames_are_those_of_a_full_decode(name):
    file = file_in(name)
    whole = all_frames(file)
    assert numbers_of(whole) == list(range(96))
    assert np.array_equal(decode(Video(8), file), whole[6::12])
    assert np.array_equal(decode(Video(96), file), whole)
    assert np.array_equal(decode(Video(4, fps=10, clip="start"), file), whole[:12:3])
    for seed in range(12):
        clip = decode(Video(3, stride=5, clip="random"), file, seed)
        assert np.array_equal(clip, whole[numbers_of(clip)[0] :: 5][:3])


@pytest.mark.parametrize(
    "name", ["MP4", "open groups", "fragments", "HEVC", "Matroska", "live WebM", "transport stream", "AVI"]
)
def test_only_the_groups_of_the_chosen_frames_are_decoded(name, monkeypatch):
    counts, original = [], frames._decode
    monkeypatch.setattr(
        frames, "_decode", lambda stream, some, *rest: counts.append(len(some)) or original(stream, some, *rest)
    )
    assert numbers_of(decode(Video(3), file_in(name))) == [16, 48, 80]
    assert sum(counts) <= 3 * 12


@pytest.mark.parametrize("container", ["mp4", "matroska", "mpegts"])
def test_frames_are_chosen_by_time_from_the_first(container):
    stamps = [300 + stamp for stamp in [*range(30), *range(30, 90, 6), 90, 91]]  # at 30 a second, then at 5
    file = video_file(stamps, container, options=B_FRAMES)
    assert numbers_of(decode(Video(7, fps=2, clip="start"), file)) == [0, 15, 30, 32, 35, 37, 40]
    assert numbers_of(decode(Video(3, clip="start"), file))[:2] == [0, 30]


def test_frames_that_an_edit_list_hides_are_not_taken():
    file = video_file(range(-5, 20), options=B_FRAMES)
    assert numbers_of(decode(Video(20), file)) == numbers_of(all_frames(file)) == list(range(5, 25))


def test_a_stream_that_was_cut_between_key_frames():
    with av.open(io.BytesIO(file_in("transport stream"))) as container:
        place = [packet.pos for packet in container.demux()][5]
    assert numbers_of(decode(Video(2, stride=1, clip="start"), file_in("transport stream")[place:])) == [12, 13]


@pytest.mark.parametrize(
    ("count", "video", "wanted"),
    [
        (1, Video(3), [0, 0, 0]),
        (3, Video(6), [0, 0, 1, 1, 2, 2]),
        (5, Video(4, stride=2, clip="random"), [0, 2, 4, 4]),
        (5, Video(4, fps=10), [0, 3, 4, 4]),
        (21, Video(3, stride=2), [8, 10, 12]),
        (21, Video(3, fps=15), [8, 10, 12]),
    ],
)
def test_short_videos_and_central_clips(count, video, wanted):
    assert numbers_of(decode(video, video_file(range(count)))) == wanted


def test_a_random_clip_may_start_anywhere():
    file = video_file(range(8))
    for video in (Video(2, stride=3, clip="random"), Video(2, fps=10, clip="random")):
        found = {tuple(numbers_of(decode(video, file, seed))) for seed in range(40)}
        assert found == {(start, start + 3) for start in range(5)}
    spread = np.array([numbers_of(decode(Video(2, clip="random"), file, seed)) for seed in range(40)])
    assert (set(spread[:, 0]), set(spread[:, 1])) == ({0, 1, 2, 3}, {4, 5, 6, 7})


@pytest.mark.parametrize(
    "framing",
    [
        {"size": 24},
        {"size": (16, 24), "crop": "random", "flip": True},
        {"size": 32, "crop": "fit", "normalize": True, "channels_first": True},
    ],
    ids=str,
)
def test_all_frames_are_framed_as_one_image_is(framing):
    file = file_in("MP4")
    for seed in range(4):
        wanted = [decode(Image(**framing), encode(frame), seed) for frame in all_frames(file)[16::32]]
        assert np.array_equal(decode(Video(3, **framing), file, seed), wanted)


@pytest.mark.parametrize("mirror", [False, True])
@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
def test_a_phones_rotation_is_applied(degrees, mirror):
    file = video_file(range(2), prepare=lambda stream: stream.set_display_rotation(degrees, hflip=mirror))
    wanted = np.rot90(all_frames(file), degrees // 90, (1, 2))  # both count anticlockwise
    assert np.array_equal(decode(Video(2), file), wanted[:, :, ::-1] if mirror else wanted)


def test_pixels_are_made_square():
    file = video_file(range(2), options={"x264-params": "sar=3/2"})
    assert decode(Video(1, mode="gray"), file).shape == (1, 48, 96, 1)


def test_a_file_without_frames_is_explained():
    for file, message in [(audio_file(sound(1, 8000), 8000), "it has no video"), (file_in("MP4")[:999], "damaged")]:
        with pytest.raises(ValueError, match=message):
            decode(Video(), file)


@pytest.mark.parametrize(
    "options",
    [{"frames": 0}, {"fps": 0}, {"stride": 1.5}, {"fps": 1, "stride": 1}, {"clip": None}, {"size": -1}],
    ids=str,
)
def test_a_bad_option_is_named(options):
    with pytest.raises(InputError, match=f"{next(iter(options))}="):
        Video(**options)


def test_it_pickles():
    assert pickle.loads(pickle.dumps(Video(4, size=8, fps=2))) == Video(4, size=8, fps=2)
