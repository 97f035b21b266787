"""Audio and video through the readers, and their page of the manual."""

from pathlib import Path

import numpy as np
import pytest
from layouts import write
from manual import Page
from recordings import all_frames, audio_file, sound, video_file

import flightsrv
from flightsrv import Audio, InputError, Video, make_converter

RECORDINGS = [sound(seconds, 16000) for seconds in (0.25, 0.5, 4)]


@pytest.fixture(scope="module")
def clips():
    return make_converter({"audio": [audio_file(samples, 16000) for samples in RECORDINGS]})


def test_short_recordings_are_padded(clips):
    for audio, shape, lengths in [
        (Audio(), (3, 64000), [4000, 8000, 64000]),
        (Audio(seconds=0.5), (3, 8000), [4000, 8000, 8000]),
        (Audio(seconds=0.5, channels=2), (3, 2, 8000), [4000, 8000, 8000]),
        (Audio(channels=2), (3, 2, 64000), [4000, 8000, 64000]),
    ]:
        (batch,) = clips.make_reader(shuffle=False, decode={"audio": audio})
        assert (batch["audio"].shape, batch["audio_length"].tolist()) == (shape, lengths)
        for row, samples, length in zip(batch["audio"], RECORDINGS, lengths, strict=True):
            assert (row[..., :length] == samples[0, :length]).all()
            assert not row[..., length:].any()


def test_a_random_clip_follows_from_the_seed_and_the_epoch(clips):
    def two_epochs(threads):
        decode = {"audio": Audio(seconds=1, clip="random")}
        reader = clips.make_reader(shuffle=False, num_epochs=2, decode=decode, decode_threads=threads)
        return [batch["audio"][2] for batch in reader]

    first, second = two_epochs(1)
    assert not np.array_equal(first, second)
    assert np.array_equal(two_epochs(3), [first, second])


def test_videos_of_different_sizes_are_padded():
    files = [video_file(range(4)), video_file(range(4), size=(32, 80))]
    (batch,) = make_converter({"video": files}).make_reader(shuffle=False, decode={"video": Video(2)})
    assert (batch["video"].shape, batch["video_length"].tolist()) == ((2, 2, 48, 80, 3), [[48, 64], [32, 80]])
    assert np.array_equal(batch["video"][1, :, :32], all_frames(files[1])[1::2])


def test_a_damaged_file_is_named():
    data = make_converter({"audio": [b"not sound"], "path": ["birds/7.wav"]})
    with pytest.raises(InputError, match=r"birds/7\.wav.*starts with b'not sound'"):
        list(data.make_reader(decode={"audio": Audio()}))


@pytest.mark.frameworks
def test_an_audio_column_of_hugging_face(tmp_path):
    import datasets

    (tmp_path / "a.wav").write_bytes(audio_file(RECORDINGS[0], 16000))
    source = datasets.Dataset.from_dict({"audio": [{"bytes": None, "path": str(tmp_path / "a.wav")}]})
    data = make_converter(source.cast_column("audio", datasets.Audio()))
    (batch,) = data.make_torch_dataloader(decode={"audio": Audio()})
    assert np.array_equal(batch["audio"], RECORDINGS[0])


@pytest.mark.frameworks
def test_the_manual(pretrained, tmp_path, monkeypatch):
    import torch

    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)
    files = {
        "speech/metadata.csv": "file_name,text\n1.flac,A rising tone.\n2.mp3,The same tone with bursts of noise.\n",
        "speech/1.flac": audio_file(sound(1, 8000), 8000, "flac", "flac"),
        "speech/2.mp3": audio_file(sound(3, 44100, 2), 44100, "mp3", "libmp3lame"),
        "birds/robin/1.wav": audio_file(sound(9, 22050), 22050),
        "birds/wren/2.flac": audio_file(sound(1, 8000), 8000, "flac", "flac"),
        "films/run/1.mp4": video_file(range(80)),
    }
    write(Path(), files)
    whisper = "openai/whisper-tiny"
    with Page("audio-video") as page:
        losses = page.python({whisper: pretrained(whisper, weights=True)})["losses"]
        assert losses[0] > losses[1] > losses[2]
        assert losses[2] < losses[0] / 2

        names = page.python(flightsrv=flightsrv)
        assert (names["samples"].shape, sorted(names["lengths"])) == ((2, 80000), [16000, 80000])
        names = page.python(flightsrv=flightsrv)
        assert (names["clips"].shape, names["overviews"].shape[1]) == ((1, 16, 224, 224, 3), 8)
