"""--on-error skip, which leaves out the rows whose files cannot be decoded."""

import io
import json
import tarfile

import av
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import soundfile
from harness import ask, converted, refusal, run, values, warm
from PIL import Image

SKIP = "--on-error=skip"
RNG = np.random.default_rng(8)
PHOTO = Image.fromarray(RNG.integers(0, 256, (9, 11, 3), np.uint8)).resize((77, 53))
PAGE = b"<!DOCTYPE html><title>404 Not Found</title>"


def saved(kind="JPEG", mode="RGB", **options):
    PHOTO.convert(mode).save(buffer := io.BytesIO(), kind, **options)
    return buffer.getvalue()


GOOD, CUT = saved(), saved()[:-300]


def write(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder


def table(folder, name="a", **columns):
    pq.write_table(pa.table(columns), folder / f"{name}.parquet")
    return folder


def skipped(description):
    rows = description["origin"].get("skipped", [])
    assert description.get("skipped", 0) == len(rows)
    return {row["row"]: row["error"] for row in rows}


def skipped_in(server, *args):
    return skipped(warm(server.cache, *args, SKIP, "--name=skipping", "--force"))


def pillow_reads(data):
    try:
        Image.open(io.BytesIO(data)).load()
    except (OSError, SyntaxError):
        return False
    return True


@pytest.mark.parametrize("flags", [[], ["--decode=image", "--resize=8"]])
def test_a_folder_lists_what_it_lost(server, tmp_path, flags):
    files = {"a/1.jpg": CUT, "a/2.jpg": GOOD, "b/3.jpg": PAGE, "b/4.png": saved("PNG"), "b/5.png": b""}
    folder = write(tmp_path / "pets", files)
    said = refusal(server, folder, *flags)
    assert f"{folder}/" in said
    assert "leave out such rows with --on-error skip" in said

    assert converted(server, folder, SKIP, *flags).select(["label", "path"]).to_pydict() == {
        "label": [0, 1],
        "path": ["a/2.jpg", "b/4.png"],
    }
    found = skipped(ask(server.cache, "inspect", "converted"))
    assert list(found) == [0, 2, 4]
    assert found[0] == f"{folder}/a/1.jpg: the JPEG image is damaged: it is cut short"
    assert found[4] == f"{folder}/b/5.png: it is empty"
    again = run("warm", folder, SKIP, *flags, "--name=converted", "--cache", server.cache).stdout
    assert again.startswith("already cached")
    for text in (again, run("inspect", "converted", "--cache", server.cache).stdout):
        assert "skipped 3 rows\n" + "".join(f"  {error}\n" for error in found.values()) in text

    (folder / "a/1.jpg").rename(folder / "a/0.jpg")  # the same rows are kept
    assert "a/0.jpg" in skipped_in(server, folder, *flags)[0]
    assert "every row has a file that cannot be decoded" in refusal(server, folder / "a/0.jpg", SKIP, *flags)


def test_the_file_of_a_pair_is_named(server, tmp_path):
    mask = saved("PNG", "L")
    write(tmp_path, {"images/1.jpg": GOOD, "images/2.jpg": GOOD, "masks/1.png": mask[:200], "masks/2.png": mask})
    assert skipped_in(server, tmp_path)[0].startswith(f"{tmp_path}/masks/1.png: ")
    assert f'"{tmp_path}/masks/1.png"' in refusal(server, tmp_path, "--decode=mask=index")


def test_images_are_left_out_if_pillow_fails(server, tmp_path):
    whole = [saved(kind) for kind in ("JPEG", "PNG", "GIF", "BMP", "TIFF", "WEBP", "AVIF", "JPEG2000")]
    whole += [saved(progressive=True, restart_marker_blocks=2), saved(mode="CMYK", subsampling=2)]
    whole += [saved("TIFF", compression=name) for name in ("zstd", "jpeg", "tiff_lzw")] + [saved("TIFF", "F")]
    cells = whole + [data[: len(data) * part // 10] for data in whole for part in (1, 5, 9)]
    cells += [saved(kind) for kind in ("PPM", "TGA", "ICO", "PCX", "QOI", "SGI", "DIB")]
    cells += [
        CUT + b"\xff\xd9",
        GOOD + b"trailer",
        whole[1][:-12],
        whole[8][:-2],
        GOOD[:900] + b"\xff\x02" + GOOD[900:],
    ]
    cells += [whole[1][:500] + bytes(9) + whole[1][509:], b"", PAGE, bytes(999), b"\x99" + RNG.bytes(999)]
    found = skipped_in(server, table(tmp_path, image=[*cells, None]))
    assert list(found) == [row for row, cell in enumerate(cells) if not pillow_reads(cell)]


def test_decoding_does_not_skip_what_only_pillow_reads(server, tmp_path):
    assert "leave the column encoded" in refusal(server, table(tmp_path, x=[GOOD, saved("AVIF")]), SKIP, "--decode=x")
    assert list(skipped_in(server, table(tmp_path, x=[GOOD, saved("AVIF")[:-50]]), "--decode=x")) == [1]


def sound(kind, subtype=None):
    samples = RNG.uniform(-0.5, 0.5, 48_000)
    soundfile.write(buffer := io.BytesIO(), samples, 16_000, subtype, format=kind)
    return buffer.getvalue()


def film(path, codec="mpeg4", **options):
    with av.open(path, "w", options=options) as container:
        stream = container.add_stream(codec, rate=25, width=64, height=48)
        for _ in range(12):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(RNG.integers(0, 256, (48, 64, 3), np.uint8))))
        container.mux(stream.encode())
    return str(path.suffix), path.read_bytes()


def test_containers_of_audio_and_video_are_checked(server, tmp_path):
    clips = [(f".{kind.lower()}", sound(kind)) for kind in ("WAV", "FLAC", "MP3", "OGG")]
    clips += [(".opus", sound("OGG", "OPUS")), (".wav", sound("AIFF"))]
    films = [film(tmp_path / f"a.{kind}") for kind in ("mp4", "mov", "mkv", "avi")]
    films += [film(tmp_path / "a.mp4", movflags=flags) for flags in ("faststart", "frag_keyframe+empty_moov")]
    streamed = clips[0][1][:40] + b"\xff" * 4 + clips[0][1][44:]  # its length is not filled in
    rare = {"audio": [streamed, sound("AU"), sound("CAF"), clips[1][1] + b"TAG" + bytes(125)]}
    rare["video"] = [film(tmp_path / "a.ts")[1], film(tmp_path / "a.mkv", live="1")[1]]
    mp4 = films[0][1]
    for kind, files in {"audio": clips, "video": films}.items():
        bad = [b"", PAGE, GOOD, bytes(999), b"\x99" + RNG.bytes(999), mp4[: mp4.rindex(b"moov") - 4]]
        good = {f"good/{n}{end}": data for n, (end, data) in enumerate(files + [(files[0][0], d) for d in rare[kind]])}
        write(tmp_path / kind, good | {f"bad/{n}{files[0][0]}": data for n, data in enumerate(bad)})
        for part in (1, 50, 90):
            cut = {f"cut/{part}-{n}{end}": data[: len(data) * part // 100] for n, (end, data) in enumerate(files)}
            write(tmp_path / kind, cut)
        assert set(values(converted(server, tmp_path / kind, SKIP)["path"])) == set(good)
        assert "it has no index" in skipped(ask(server.cache, "inspect", "converted"))[5]
        assert "--on-error skip" in refusal(server, tmp_path / kind)


def test_a_webdataset_names_its_members(server, tmp_path):
    with tarfile.open(tmp_path / "a.tar", "w") as tar:
        for name, data in {"0.jpg": PAGE, "0.cls": b"0", "1.jpg": GOOD, "1.cls": b"1", "2.jpg": PAGE}.items():
            (info := tarfile.TarInfo(name)).size = len(data)
            tar.addfile(info, io.BytesIO(data))
    assert values(converted(server, tmp_path, SKIP)["cls"]) == [1]
    assert skipped_in(server, tmp_path)[2].startswith(f'{tmp_path}/a.tar: column "jpg", row 2, file "2.jpg": ')


@pytest.mark.parametrize("flags", [[], ["--decode=x", "--decode=clip.frames"]])
def test_nested_images_are_checked(server, tmp_path, flags):
    cells = [{"bytes": data, "path": f"{n}.jpg"} for n, data in enumerate([GOOD, CUT, GOOD, GOOD])] + [None]
    clips = [{"frames": frames} for frames in ([GOOD], [GOOD], [GOOD, CUT], [], None)]
    table(tmp_path, n=range(5), x=cells, clip=clips)
    assert values(converted(server, tmp_path, SKIP, *flags)["n"]) == [0, 3, 4]
    found = skipped_in(server, tmp_path, *flags)
    assert ('file "1.jpg"' in found[1], 'column "clip.frames", row 2' in found[2]) == (True, True)


def test_all_rows_decide_which_columns_hold_media(cache, server, tmp_path):
    hashes = [b"\x99" + RNG.bytes(15) for _ in range(5)] + [b"\xff\xd8\xff" + RNG.bytes(13)]
    columns = {"n": range(6), "content": [PAGE, b"", GOOD, GOOD, CUT, GOOD], "mask": hashes, "hash": hashes}
    assert [row["n"] for row in server.read(server.upload(pa.table(columns), on_error="skip")["id"]).to_pylist()] == [
        2,
        3,
        5,
    ]
    (folder := tmp_path / "d").mkdir()
    for n in range(6):  # at first it has no images, and its saved files no longer do
        table(folder, str(n), **{name: column[n : n + 1] for name, column in columns.items() if name != "mask"})
        done = run("warm", folder, SKIP, "--json", "--force", "--cache", cache)
        assert ("has checked nothing" in done.stderr) == (n < 3)
    moved = folder.rename(tmp_path / "moved")
    table(moved, "6", n=[6], content=[CUT], hash=[b""])
    grown = warm(cache, moved, SKIP)
    assert [error.split(":")[0] for error in skipped(grown).values()] == [f"{moved}/{n}.parquet" for n in (0, 1, 4, 6)]
    assert (list(skipped(grown)), grown["reused"]) == ([0, 1, 4, 6], 3)
    assert grown["id"] == warm(tmp_path / "fresh", moved, SKIP)["id"]


def test_nothing_to_skip_changes_nothing(server, tmp_path):
    table(tmp_path, image=[saved(quality=quality) for quality in range(10, 90)])
    for flags in ([], ["--decode=image"]):
        runs = [[], [SKIP], ["--on-error=raise"]]
        assert len({warm(server.cache, tmp_path, *flags, *more, "--name=a", "--force")["id"] for more in runs}) == 1


def test_later_errors_keep_their_row_numbers(server, tmp_path):
    table(tmp_path, image=[CUT, GOOD, CUT, GOOD], x=[[1], [2], [3], [4, 5]], n=[0, 0, 0, 300])
    assert 'column "x", row 3' in refusal(server, tmp_path, SKIP, "--shape=x=1")
    assert 'column "n", row 3' in refusal(server, tmp_path, SKIP, "--type=n=uint8")


def test_the_first_thousand_are_listed(cache, tmp_path):
    (folder := tmp_path / "d").mkdir()
    table(folder, image=[PAGE] * 1200 + [GOOD])
    assert "and 1180 more" in run("warm", folder, SKIP, "--cache", cache).stdout
    made = json.loads(run("inspect", "d", "--json", "--cache", cache).stdout)
    assert (made["rows"], made["skipped"], len(made["origin"]["skipped"])) == (1, 1200, 1000)
