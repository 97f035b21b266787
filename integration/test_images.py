import json

import numpy as np
from harness import converted, encode, refusal, run, shape_of, values, warm

RNG = np.random.default_rng(6)


def write_images(folder, images):
    for name, data in images.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder


def test_a_folder_of_classes(server, tmp_path):
    images = {
        f"{name}.png": encode(np.full((2, i + 1), i, np.uint8)) for i, name in enumerate(["b/1", "cat/1", "cat/2"])
    }
    write_images(tmp_path, {**images, "cat/.DS_Store": b"", "Thumbs.db": b""})
    table = converted(server, tmp_path)
    assert table.to_pydict() == {"image": list(images.values()), "label": [0, 1, 1], "path": list(images)}
    assert json.loads(table.schema.field("label").metadata[b"flightsrv.classes"]) == ["b", "cat"]
    assert shape_of(converted(server, tmp_path, "--decode", "image").schema.field("image")) == [2, None, 3]
    assert converted(server, tmp_path / "cat").column_names == ["image", "path"]

    sent = run("warm", "--server", server.uri, "--upload", tmp_path / "b", tmp_path / "cat", "--json")
    assert json.loads(sent.stdout)["id"] == table.schema.metadata[b"flightsrv.dataset"].decode()
    (tmp_path / "b").rename(tmp_path / "dog")
    assert values(converted(server, tmp_path)["label"]) == [0, 0, 1]

    (tmp_path / "cat" / "2.png").write_bytes(images["cat/2.png"][:-25])
    assert 'cat/2.png": column "image": the PNG image is damaged' in refusal(server, tmp_path, "--decode", "image")
    (tmp_path / "cat" / "2.png").write_bytes(b"<html>")
    assert refusal(server, tmp_path).startswith(f'flightsrv: source "{tmp_path}/cat/2.png": it is not a JPEG')


def test_what_is_excluded_is_left_out(server, tmp_path, store):
    image = encode(np.zeros((1, 1), np.uint8))
    files = {"a/1.png": image, "a/notes.txt": b"!", "a/bad/2.png": b"", "b/3.png": image}
    folder = write_images(tmp_path / "bad" / "pets", files)  # the folders above a source have no say
    assert "leave it out with --exclude" in refusal(server, folder, "--exclude=bad")
    for name, data in files.items():
        store.write(f"{store.url}/bad/pets/{name}", data)
    table = converted(server, folder, "--exclude", "*.txt", "--exclude", "bad")
    assert table["path"].to_pylist() == ["a/1.png", "b/3.png"]
    for arguments in [
        [f"{store.url}/bad/pets", "--exclude=**/*.{txt,md}", "--exclude=a/bad/"],
        [folder / "*", f"--exclude={folder}/a/notes.txt", "--exclude=./bad/pets/a/bad"],
        [*sorted(folder.glob("*/*")), "--exclude=notes.*", "--exclude=bad", "--upload", "--server", server.uri],
    ]:
        place = [] if "--upload" in arguments else ["--cache", server.cache]
        done = run("warm", *arguments, *place, "--exclude=typo", "--json", "--name=again")
        assert json.loads(done.stdout)["id"] == table.schema.metadata[b"flightsrv.dataset"].decode()
        assert done.stderr.count("matches no file") == done.stderr.count('"typo" is to be excluded') == 1
    for file in (folder / "a" / "1.png", f"{store.url}/bad/pets/a/1.png"):
        assert "every source is excluded" in refusal(server, file, "--exclude=*.png")
    assert "every source is excluded" in refusal(server, folder, "--exclude=*")
    assert "is not a glob" in run("warm", folder, "--exclude=[", "--cache", server.cache, status=2).stderr
    assert converted(server, folder / "b", "--exclude=b*").num_rows == 1
    said = run("warm", folder / "a", folder / "b", "--exclude=a/*", "--cache", server.cache, "--name=b").stderr
    assert f'all of the source "{folder}/a" is excluded' in said


def test_an_added_image_converts_only_its_group(cache, tmp_path):
    folder = write_images(tmp_path / "d", {f"a/{i:02}.bmp": b"BM" + RNG.bytes(2 << 20) for i in range(24)})
    warm(cache, folder)
    write_images(folder, {"a/00a.bmp": b"BM"})
    grown = warm(cache, folder)
    assert grown["reused"] == 24
    assert grown["id"] == warm(tmp_path / "fresh", folder)["id"]
