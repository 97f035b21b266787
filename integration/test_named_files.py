"""Tables whose columns name files."""

import io
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from harness import refusal, run, values, warm
from layouts import content, read, read_every_way, write

IMAGES = {name: content(name, n) for n, name in enumerate(["007.jpg", "1.10.jpg", "sub/_b.png", "unnamed.png"])}


def kaggle(folder, table):
    return write(folder, {"train.csv": table} | {f"images/{name}": data for name, data in IMAGES.items()})


def test_a_table_reads_in_its_files(server, store, tmp_path):
    folder = kaggle(tmp_path / "leaves", "id,label\nsub\\_b.png,2\n007,0\n,3\n1.10,1\n./007.jpg,4\n")
    write(folder, {"images/notes.xyz": "of no known format"})
    table = read_every_way(server, store, folder, "--files", "id=images/")
    paths = ["sub/_b.png", "007.jpg", None, "1.10.jpg", "007.jpg"]
    assert table.column_names == ["image", "id", "label", "path"]
    assert values(table["image"]) == [IMAGES.get(path) for path in paths]
    assert (values(table["path"]), values(table["label"])) == (paths, [2, 0, 3, 1, 4])
    assert read(server, folder / "train.csv", "--files", f"id={folder}/images").equals(table)
    table = read(server, folder, "--files", "id=images", "--columns", "image,label", "--exclude", "007.jpg")
    assert (table.column_names, values(table["label"])) == (["image", "label"], [2, 3, 1])


def test_only_the_named_files_are_part_of_the_key(cache, tmp_path):
    folder = kaggle(tmp_path / "leaves", "id,label\n007,0\n")

    def convert(*flags, **options):
        return warm(cache, folder / "train.csv", "--optional-name", *flags, **options)

    first = convert("--files", "id=images")
    write(folder, {"images/unnamed.png": content("a.png", 9)})
    assert convert("--files", "id=leaves/images", cwd=tmp_path)["cached"]
    write(folder, {"images/007.jpg": content("a.png", 9)})
    assert convert("--files", "id=images")["id"] != first["id"]


def test_many_rows_keep_their_files(server, tmp_path):
    """They span several units, and several blocks of the table."""
    files = {f"{n}.bin": bytes([n]) * 9000 for n in range(50)}
    ids = np.random.default_rng(0).integers(0, 50, 9000)
    write(tmp_path / "blobs", files)
    kinds = pa.array([f"kind {n}" for n in ids]).dictionary_encode()
    pq.write_table(pa.table({"id": ids, "row": range(9000), "kind": kinds}), tmp_path / "t.parquet", 2500)
    table = read(server, tmp_path / "t.parquet", "--files", "id=blobs")
    assert values(table["file"]) == [files[f"{n}.bin"] for n in ids]
    assert (values(table["row"]), values(table["kind"])) == (list(range(9000)), kinds.to_pylist())


@pytest.mark.parametrize(
    ("table", "flags", "columns"),
    [
        ("path\tsentence\na.wav\tHi\n", ["path=clips"], ["audio", "path", "sentence"]),
        ("image\ty\na.png\t1\n", ["image=images"], ["image", "image_path", "y", "path"]),
        ("id\ty\na\t1\n", ["id=images", "id=masks"], ["image", "mask", "id", "y", "path"]),
        ("id\ty\na\t1\n", ["id=clips", "id=notes", "id=arrays"], ["clips", "notes", "arrays", "id", "y", "path"]),
        ("left\tright\na\ta\n", ["left=images", "right=masks"], ["left", "right", "left_path", "right_path", "path"]),
        (
            "file_name\tmask_path\nimages/a.png\tmasks/a.png\n",
            ["file_name=.", "mask_path=."],
            ["image", "mask", "file_name", "mask_path", "path"],
        ),
    ],
)
def test_the_columns_of_the_files(server, tmp_path, table, flags, columns):
    np.save(array := io.BytesIO(), [1, 2])
    write(tmp_path, "images/a.png masks/a.png")
    write(tmp_path, {"t.tsv": table, "clips/a.wav": b"RIFF\0\0\0\0WAVE", "notes/a.txt": "Hi"})
    write(tmp_path, {"arrays/a.npy": array.getvalue()})
    got = read(server, tmp_path / "t.tsv", *(f"--files={flag}" for flag in flags))
    assert got.column_names == columns
    expected = {"mask": content("a.png", 1), "right": content("a.png", 1), "notes": "Hi", "arrays": [1, 2]}
    assert all(values(got[name]) == [expected[name]] for name in expected.keys() & columns)
    assert "mask" not in columns or b"flightsrv.annotation" in got.schema.field("mask").metadata


def test_the_splits_of_tables_share_a_folder(server, store, tmp_path):
    folder = kaggle(tmp_path / "leaves", "id,label\n007,0\n")
    write(folder, {"test.jsonl": '{"id": "1.10", "label": 5}\n'})
    assert "--split" in refusal(server, folder, "--files", "id=images")
    table = read_every_way(server, store, folder, "--files", "id=images", "--split", "all")
    assert (values(table["path"]), values(table["split"])) == (["1.10.jpg", "007.jpg"], ["test", "train"])


@pytest.mark.parametrize(
    ("name", "flag", "words"),
    [
        ("8", "id=images", ["row 1", "images/8", "--exclude"]),
        ("../train.csv", "id=images", ["row 1", "outside the folder"]),
        ("{folder}/train.csv", "id=images", ["row 1", "outside the folder"]),
        ("twice", "id=images", ["row 1", "twice.jpg", "twice.png"]),
        ("007", "ids=images", ['no column "ids"']),
        ("007", "id=pictures", ["no folder", "pictures"]),
    ],
)
def test_a_bad_name_is_refused(server, tmp_path, name, flag, words):
    kaggle(tmp_path, f"id,label\n007,0\n{name.format(folder=tmp_path)},1\n")
    write(tmp_path, "images/twice.jpg images/twice.png")
    message = refusal(server, tmp_path / "train.csv", "--files", flag)
    assert all(word in message for word in words), message


def test_a_missing_file_is_an_error_even_after_it_was_excluded(server, tmp_path):
    source = [kaggle(tmp_path, "id,label\n007,0\n8,1\n") / "train.csv", "--files", "id=images"]
    assert values(read(server, *source, "--exclude", "8")["label"]) == [0]
    run("warm", "--server", server.uri, "--upload", *source, "--exclude", "8", "--optional-name")
    assert "row 1" in run("warm", "--server", server.uri, "--upload", *source, "--optional-name", status=1).stderr


def test_a_server_reads_no_file_outside_its_root(server, tmp_path):
    folder = kaggle(server.root / "leaves", "id,label\n007,0\n")
    outside = kaggle(tmp_path, "") / "images"

    def convert(images):
        return server.action("warm", sources=["leaves/train.csv"], files={"id": str(images)}, optional_name=True)

    assert convert("images")["id"] == convert("leaves/images")["id"]
    (folder / "link").symlink_to(outside)
    (folder / "links").mkdir()
    (folder / "links/007.jpg").symlink_to(outside / "007.jpg")
    for images in (outside, "link", "links", "../../.."):
        with pytest.raises(pa.flight.FlightUnauthorizedError):
            convert(images)


def test_a_list_takes_the_option(cache, tmp_path):
    kaggle(tmp_path, "id,label\n007,0\n")
    write(tmp_path, {"list.yaml": json.dumps([{"sources": "train.csv", "options": {"files": {"id": "images"}}}])})
    run("warm", "--cache", cache, "-f", tmp_path / "list.yaml")
    assert "binary" in run("inspect", "--cache", cache, "train").stdout
