"""Well-known datasets, laid out as their archives unpack."""

import io
import json

import av
import numpy as np
import pytest
import soundfile
from harness import refusal, run, values, warm
from layouts import classes_of, content, read, read_every_way, write


def sound(kind="WAV", subtype=None):
    soundfile.write(buffer := io.BytesIO(), np.sin(np.arange(1600) / 9), 16000, subtype, format=kind)
    return buffer.getvalue()


def recording(container, codec):
    with av.open(buffer := io.BytesIO(), "w", container) as out:
        if av.Codec(codec, "w").type == "audio":
            stream = out.add_stream(codec, 32000, layout="mono", bit_rate=64000)
            frame = av.AudioFrame.from_ndarray(np.zeros((1, 8192), "f4"), "fltp", "mono")
            frame.sample_rate = 32000
        else:
            stream = out.add_stream(codec, 25, width=32, height=32)
            frame = av.VideoFrame.from_ndarray(np.zeros((32, 32, 3), "u1"))
        out.mux(stream.encode(frame) + stream.encode())
    return buffer.getvalue()


def sounds():
    kinds = {"wav": "WAV", "WAV": "WAV", "flac": "FLAC", "mp3": "MP3", "ogg": "OGG", "oga": "OGG", "aiff": "AIFF"}
    kinds |= {"au": "AU", "caf": "CAF", "sph": "NIST", "w64": "W64"}
    codecs = {"m4a": ("ipod", "aac"), "aac": ("adts", "aac"), "wma": ("asf", "wmav2"), "ac3": ("ac3", "ac3")}
    codecs |= {"mp2": ("mp2", "mp2"), "wv": ("wv", "wavpack")}
    files = {name: sound(kind) for name, kind in kinds.items()} | {"opus": sound("OGG", "OPUS")}
    return files | {name: recording(*codec) for name, codec in codecs.items()}


def videos():
    containers = {"mp4": "mp4", "avi": "avi", "mkv": "matroska", "mov": "mov", "m4v": "ipod", "3gp": "3gp"}
    codecs = {name: (kind, "mpeg4") for name, kind in containers.items()}
    codecs |= {"webm": ("webm", "libvpx"), "flv": ("flv", "flv"), "wmv": ("asf", "wmv2")}
    codecs |= {"mpg": ("mpeg", "mpeg1video"), "mts": ("mpegts", "mpeg2video")}
    return {name: recording(*codec) for name, codec in codecs.items()}


@pytest.mark.parametrize(("column", "make"), [("audio", sounds), ("video", videos)])
def test_class_folders_of_every_container(server, tmp_path, column, make):
    files = {f"{'ab'[n % 2]}/{n}.{extension}": data for n, (extension, data) in enumerate(make().items())}
    table = read(server, write(tmp_path, files | {"LICENSE": "Free", "README.md": "Hello"}))
    assert (table.column_names, classes_of(table)) == ([column, "label", "path"], ["a", "b"])
    assert dict(zip(values(table["path"]), values(table[column]), strict=True)) == files
    assert values(read(server, tmp_path, "--on-error", "skip")["path"]) == values(table["path"])


def test_speech_commands(server, store, tmp_path):
    clips = [f"{word}/{speaker}_nohash_0.wav" for word in ("no", "yes") for speaker in ("0a", "1b", "2c")]
    folder = write(tmp_path / "speech", dict.fromkeys([*clips, "_background_noise_/white_noise.wav"], sound()))
    write(folder, {"LICENSE": "Free", "README.md": "Hello", "_background_noise_/README.md": "Noise"})
    write(folder, {"validation_list.txt": f"{clips[1]}\n{clips[4]}\n", "testing_list.txt": f"{clips[5]}\r\n"})
    assert "--split train" in refusal(server, folder)
    table = read_every_way(server, store, folder, "--split", "train")
    assert (values(table["path"]), classes_of(table)) == ([clips[0], clips[2], clips[3]], ["no", "yes"])
    table = read(server, folder, "--split", "test")
    assert (values(table["path"]), values(table["label"])) == ([clips[5]], [1])
    assert read(server, folder, "--split", "false").num_rows == 7


def test_ucf101(server, tmp_path):
    clips = [f"{action}/v_{action}_g0{group}_c01.avi" for action in ("Archery", "YoYo") for group in (1, 8)]
    write(tmp_path / "UCF-101", dict.fromkeys(clips, recording("avi", "mpeg4")))
    lists = {"classInd.txt": "1 Archery\r\n2 YoYo\r\n", "trainlist01.txt": f"{clips[1]} 1\r\n{clips[3]} 2\r\n"}
    write(tmp_path / "ucfTrainTestlist", lists | {"testlist01.txt": f"{clips[0]}\r\n{clips[2]}\r\n"})
    assert classes_of(read(server, tmp_path / "UCF-101")) == ["Archery", "YoYo"]
    done = run("warm", "--json", "--cache", server.cache, tmp_path, "--optional-name")
    assert (json.loads(done.stdout)["rows"], "trainlist01.txt" in done.stderr) == (4, True)
    flags = "--format csv --delimiter space --header no --column-names name,label --files name=../UCF-101"
    table = read(server, tmp_path / "ucfTrainTestlist/trainlist01.txt", *flags.split())
    assert (table.column_names[0], values(table["path"]), values(table["label"])) == ("video", clips[1::2], [1, 2])


def test_a_transcript_is_not_left_out(server, tmp_path):
    for n, name in enumerate(["19/198/19-198.trans.txt", "texts/19-198-0000.txt"]):
        folder = write(tmp_path / str(n), {"19/198/19-198-0000.flac": sound("FLAC"), name: "HELLO"})
        assert name in refusal(server, folder)


def test_oxford_pets(server, tmp_path):
    write(
        tmp_path, "images/Bengal_1.jpg images/pug_1.jpg annotations/trimaps/Bengal_1.png annotations/trimaps/pug_1.png"
    )
    others = "images/Bengal_1.mat annotations/xmls/pug_1.xml annotations/trimaps/._pug_1.png annotations/README.md"
    write(tmp_path, f"{others} annotations/list.txt annotations/trainval.txt annotations/test.txt")
    table = read(server, tmp_path)
    assert table.column_names == ["image", "mask", "path"]
    assert json.loads(table.schema.field("mask").metadata[b"flightsrv.annotation"]) == {"kind": "mask"}
    assert values(table["mask"]) == [content("a.png", 2), content("a.png", 3)]


def test_ade20k(server, tmp_path):
    for split, name in {"training": "ADE_train_00000001", "validation": "ADE_val_00000001"}.items():
        write(tmp_path, f"images/{split}/{name}.jpg annotations/{split}/{name}.png")
    write(tmp_path, "objectInfo150.txt sceneCategories.txt")
    assert "--split train" in refusal(server, tmp_path)
    (row,) = read(server, tmp_path, "--split", "val").to_pylist()
    assert row == {"image": content("a.jpg", 0), "mask": content("a.png", 1)} | {
        "path": "images/validation/ADE_val_00000001.jpg"
    }


def test_pascal_voc(server, tmp_path):
    """Only some of its images have masks, and they have two kinds."""
    write(tmp_path, "JPEGImages/000032.jpg JPEGImages/000033.jpg SegmentationClass/000032.png")
    write(tmp_path, "SegmentationObject/000032.png Annotations/000032.xml")
    write(tmp_path, {"ImageSets/Segmentation/train.txt": "000032\n"})
    assert "--files" in refusal(server, tmp_path, "--exclude", "SegmentationObject")
    flags = "--format csv --header no --column-names id --files id=../../JPEGImages --files id=../../SegmentationClass"
    (row,) = read(server, tmp_path / "ImageSets/Segmentation/train.txt", *flags.split()).to_pylist()
    assert row == {"image": content("a.jpg", 0), "mask": content("a.png", 2), "id": "000032", "path": "000032.jpg"}


@pytest.mark.parametrize(
    ("names", "flags"),
    [
        ("train/{}.png train_labels/{}_L.png val/{}.png val_labels/{}_L.png", ["--split=train"]),
        ("leftImg8bit/train/ulm/{}_leftImg8bit.png gtFine/train/ulm/{}_gtFine_labelIds.png", []),
        ("DIV2K_train_HR/{}.png DIV2K_train_LR_bicubic/X2/{}x2.png", []),
    ],
    ids=["CamVid", "Cityscapes", "DIV2K"],
)
def test_pairs_with_suffixes_do_not_become_classes(server, tmp_path, names, flags):
    write(tmp_path, " ".join(names.replace("{}", stem) for stem in ("0001", "0002")))
    assert "--files" in refusal(server, tmp_path, *flags)
    assert read(server, tmp_path, *flags, "--per-file").num_rows == 4


def test_class_folders_like_a_dataset_without_class_names(server, tmp_path):
    numbered = write(tmp_path / "numbered", {"a.jpg": content("a.jpg", 0), "metadata.csv": "file_name,label\na.jpg,1"})
    like = warm(server.cache, numbered, "--optional-name")["id"]
    assert "no class names" in refusal(server, write(tmp_path / "named", "cat/a.jpg dog/b.jpg"), "--like", like)
