"""Samples are stored in small groups, and small tables share parts, so that costs follow a change."""

import io
import json
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.feather as feather
import pyarrow.parquet as pq
import pytest
from harness import Server, encode, refusal, warm
from layouts import read_every_way, write

SAMPLES, SAMPLE_BYTES, GROUP_BYTES = 120, 50_000, 512 << 10
PICTURE = encode(np.zeros((2, 2), np.uint8))


def noise(number):
    return np.random.default_rng(number).bytes(SAMPLE_BYTES)


def as_array(values):
    np.save(buffer := io.BytesIO(), values)
    return buffer.getvalue()


def name(number):
    return f"c{number % 4}/{number:04}"


def images(numbers, folder=""):
    return {f"{folder}{name(n)}.png": PICTURE + noise(n) for n in numbers}


def listing(numbers, column):
    return f"{column},score\n" + "".join(f"{name(n)}.png,{n}\n" for n in numbers)


def coco(numbers):
    document = {
        "images": [{"id": n, "file_name": f"{name(n)}.png", "width": 2, "height": 2} for n in numbers],
        "annotations": [{"id": n, "image_id": n, "category_id": 1, "bbox": [0, 0, 1, n / 1000]} for n in numbers],
        "categories": [{"id": 1, "name": "cat"}],
    }
    return images(numbers, "images/") | {"annotations.json": json.dumps(document)}


def yolo(numbers):
    labels = {f"labels/{name(n)}.txt": f"0 0.5 0.5 0.1 0.{n + 1}\n" for n in numbers}
    return images(numbers, "images/") | labels | {"classes.txt": "cat\n"}


KINDS = {
    "images": (images, []),
    "audio": (lambda numbers: {f"{name(n)}.wav": b"RIFF" + noise(n) for n in numbers}, []),
    "video": (lambda numbers: {f"{name(n)}.mp4": noise(n) for n in numbers}, []),
    "arrays": (lambda numbers: {f"{name(n)}.npy": as_array(np.frombuffer(noise(n))) for n in numbers}, ["--per-file"]),
    "texts": (lambda numbers: {f"{name(n)}.txt": noise(n).hex()[::2] for n in numbers}, ["--per-file"]),
    "pairs": (lambda numbers: images(numbers, "images/") | {f"masks/{name(n)}.png": PICTURE for n in numbers}, []),
    "metadata": (lambda numbers: images(numbers) | {"metadata.csv": listing(numbers, "file_name")}, []),
    "files": (lambda numbers: images(numbers, "all/") | {"list.csv": listing(numbers, "file")}, ["--files=file=all"]),
    "coco": (coco, []),
    "yolo": (yolo, []),
}


def stored_bytes(cache):
    return sum(path.stat().st_size for path in cache.glob("parts/*"))


def stored_rows(description):
    return pa.concat_tables(pq.read_table(url.removeprefix("file://")) for url in description["file_urls"])


@pytest.mark.parametrize("kind", KINDS)
def test_a_changed_sample_costs_only_its_neighbours(cache, tmp_path, kind):
    make, flags = KINDS[kind]
    folder, numbers = tmp_path / "d", [n for n in range(SAMPLES) if n != 9]
    source = folder / "list.csv" if kind == "files" else folder
    write(folder, make(numbers))
    warm(cache, source, *flags)
    for numbers in (range(SAMPLES), [n for n in range(SAMPLES) if n != 30]):
        shutil.rmtree(folder)
        write(folder, make(numbers))
        before, changed = stored_bytes(cache), warm(cache, source, *flags)
        assert 0 < stored_bytes(cache) - before < 2 * GROUP_BYTES
        assert changed["reused"] > 0.8 * changed["origin"]["files"]
        assert stored_rows(changed).num_rows == len(numbers)
    assert changed["id"] == warm(tmp_path / "fresh", source, *flags)["id"]


def test_edits_renames_and_a_last_class_keep_the_other_groups(cache, tmp_path):
    folder = write(tmp_path / "d", images(range(SAMPLES)))
    warm(cache, folder)
    for change in (
        lambda: write(folder, {f"{name(7)}.png": PICTURE}),
        lambda: (folder / f"{name(50)}.png").rename(folder / "c0/moved.png"),
        lambda: write(folder, {"new/0.png": PICTURE}),
    ):
        change()
        before, changed = stored_bytes(cache), warm(cache, folder, "--force")
        assert 0 < stored_bytes(cache) - before < 3 * GROUP_BYTES
        assert changed["reused"] > 0.7 * SAMPLES


def test_a_first_class_renumbers_every_label(cache, tmp_path):
    folder = write(tmp_path / "d", images(range(SAMPLES)))
    labels = stored_rows(warm(cache, folder))["label"].to_pylist()
    grown = warm(cache, write(folder, {"a/0.png": PICTURE}), "--force")
    assert stored_rows(grown)["label"].to_pylist() == [0] + [label + 1 for label in labels]


@pytest.mark.parametrize(
    ("kind", "table", "old", "new"),
    [("metadata", "metadata.csv", ",77\n", ",-1\n"), ("coco", "annotations.json", "0.077", "0.5")],
)
def test_an_edited_value_of_a_table_is_never_reused(cache, tmp_path, kind, table, old, new):
    files = KINDS[kind][0](range(SAMPLES))
    first = warm(cache, write(tmp_path / "d", files))
    edited = warm(cache, write(tmp_path / "d", {table: files[table].replace(old, new)}))
    assert first["id"] != edited["id"] == warm(tmp_path / "fresh", tmp_path / "d")["id"]
    assert edited["reused"] > 0.8 * SAMPLES


def as_table(extension, columns):
    buffer, table = io.BytesIO(), pa.table(columns)
    match extension:
        case "parquet":
            pq.write_table(table, buffer)
        case "arrow":
            feather.write_feather(table, buffer, "uncompressed")
        case "npy":
            return as_array(table.to_pandas().to_records(index=False))
        case "csv":
            return table.to_pandas().to_csv(index=False)
        case "jsonl":
            return table.to_pandas().to_json(orient="records", lines=True)
    return buffer.getvalue()


def tables(extension, numbers, rows=2):
    ids = {n: np.arange(n * rows, (n + 1) * rows) for n in numbers}
    return {f"{n:03}.{extension}": as_table(extension, {"id": ids[n], "half": ids[n] / 2}) for n in numbers}


@pytest.mark.parametrize("extension", ["parquet", "arrow", "npy", "csv", "jsonl"])
def test_many_small_tables_share_a_part(cache, tmp_path, extension):
    few = warm(cache, write(tmp_path / "d", tables(extension, range(64))))
    many = warm(cache, write(tmp_path / "d", tables(extension, [64])))
    assert (len(few["file_urls"]), len(many["file_urls"])) == (64, 1)
    assert stored_rows(many).column(0).to_pylist() == list(range(130))


def test_an_added_table_costs_its_group_and_a_large_one_stands_alone(cache, tmp_path):
    folder = write(tmp_path / "d", tables("arrow", [n for n in range(300) if n != 100], rows=5000))
    write(folder, {"200.arrow": as_table("arrow", {"id": np.full(70_000, -1), "half": np.zeros(70_000)})})
    warm(cache, folder)
    before, grown = stored_bytes(cache), warm(cache, write(folder, tables("arrow", [100], rows=5000)))
    assert stored_bytes(cache) - before < 5 << 20
    assert grown["reused"] > 230
    ids = np.concatenate([np.arange(200 * 5000), np.full(70_000, -1), np.arange(201 * 5000, 300 * 5000)])
    assert np.array_equal(stored_rows(grown)["id"], ids)
    assert 70_000 in [pq.read_metadata(url.removeprefix("file://")).num_rows for url in grown["file_urls"]]
    assert grown["id"] == warm(tmp_path / "fresh", folder)["id"]


def test_tables_that_share_a_part_keep_their_own_columns_types_and_keys(server, store, tmp_path):
    files = {f"day={n // 30}/{n:03}.parquet": as_table("parquet", {"id": [n], "x": [n]}) for n in range(70)}
    files["day=1/040.parquet"] = as_table("parquet", {"x": [0.5], "id": pa.array([40], pa.int8()), "y": ["a"]})
    files["day=2/070.csv"] = "id,x\n70,70\n"
    rows = read_every_way(server, store, write(tmp_path / "d", files))
    expected = [{"id": n, "x": n, "day": n // 30, "y": None} for n in range(71)]
    expected[40] |= {"x": 0.5, "y": "a"}
    assert rows.to_pylist() == expected


@pytest.mark.parametrize(
    ("good", "bad", "flags"),
    [
        ([b"a"] * 3, [b"a", b"\xff"], ["--type=x=string"]),  # only the check of a whole block finds these two
        ([[1, 2]] * 3, [[1, 2], [1]], ["--shape=x=2"]),
        ([1] * 3, [1, 300], ["--type=x=int8"]),
    ],
)
def test_an_error_names_the_table_and_its_own_row(server, tmp_path, good, bad, flags):
    files = {f"{n:03}.parquet": as_table("parquet", {"x": bad if n == 40 else good}) for n in range(70)}
    message = refusal(server, write(tmp_path / "d", files), *flags)
    assert "040.parquet" in message
    assert "row 1" in message


def test_skipped_rows_name_their_tables_and_lines(cache, tmp_path):
    files = {f"{n:03}.csv": f"id,x\n{n},1\n{n},2\n" for n in range(70)}
    files["040.csv"] = "id,x\n40,1\n40,1,1,1\n40,2\n"
    folder = write(tmp_path / "d", files)
    (skipped,) = warm(cache, folder, "--on-error=skip")["origin"]["skipped"]
    assert skipped["row"] == 81
    assert "040.csv: line 3" in skipped["error"]


def test_a_folder_of_samples_takes_one_read_for_each_part_in_a_bucket(store, tmp_path):
    folder = write(tmp_path / "d", images(range(SAMPLES)))
    made = warm(store.cache, folder)
    with Server(store.cache) as server:
        paths = server.read(made["id"])["path"].to_pylist()
    assert paths == sorted(images(range(SAMPLES)))
    assert sum(method == "GET" and "/parts/" in path for method, path, _ in store.requests) == len(made["file_urls"])
