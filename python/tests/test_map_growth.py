"""A map of a folder of samples, whose parts are small."""

import numpy as np

import flightsrv


def test_small_parts_share_pieces_and_a_new_file_is_mapped_with_its_neighbours(tmp_path):
    def write(number):
        (tmp_path / "d" / f"{number:03}.mp4").write_bytes(np.random.default_rng(number).bytes(150_000))

    def mapped():
        (tmp_path / "calls").write_text("")
        data = flightsrv.make_converter(tmp_path / "d", cache=tmp_path / "cache")
        result = data.map(number, columns=["path"], batch_size=100, workers=0)
        return data, result, list(map(int, (tmp_path / "calls").read_text().split()))

    def number(batch):
        with (tmp_path / "calls").open("a") as calls:
            print(len(batch["path"]), file=calls)
        return {"number": [int(path[:3]) for path in batch["path"]]}

    (tmp_path / "d").mkdir()
    for n in {*range(200)} - {100}:
        write(n)
    data, _, batches = mapped()
    assert sum(batches) == 199
    assert len(batches) < len(data.file_urls) / 4
    write(100)
    _, result, batches = mapped()
    assert 0 < sum(batches) < 60
    assert [row["number"] for row in result] == list(range(200))
