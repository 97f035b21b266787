import numpy as np
import pytest

import flightsrv


def test_a_cache_and_a_source_in_a_bucket(store):
    store.write(f"{store.url}/train/a.csv", b"id\n0\n1\n2\n")
    for source, options in [(f"{store.url}/train", {}), ({"id": np.arange(3)}, {"compression": "zstd"})]:
        data = flightsrv.make_converter(source, cache=store.cache, **options)
        assert data.file_urls[0].startswith(f"{store.cache}/parts/")
        with data.make_reader() as reader:
            assert sorted(np.concatenate([batch["id"] for batch in reader])) == [0, 1, 2]
        data.delete()
        assert not store.files(f"{store.cache}/parts")


def test_a_reader_outlasts_an_outage_of_the_bucket(store):
    data, failures = flightsrv.make_converter({"id": np.arange(50)}, cache=store.cache), iter([400, 400])
    store.refusal = lambda _, path: "/parts/" in path and next(failures, None)
    with data.make_reader() as reader:
        assert sorted(np.concatenate([batch["id"] for batch in reader])) == list(range(50))
    assert next(failures, None) is None


def test_an_unknown_compression_is_refused():
    with pytest.raises(flightsrv.InputError, match="use zstd or none"):
        flightsrv.make_converter({"id": [1]}, compression="snappy")


def test_a_dataset_larger_than_the_disk(store, monkeypatch):
    monkeypatch.setenv("FLIGHTSRV_DISK", "32MiB")
    data = flightsrv.make_converter({"id": np.arange(12_000), "x": np.zeros((12_000, 512))}, cache=store.cache)
    with pytest.raises(flightsrv.InputError, match="shuffle_window"):
        list(data.make_reader())
    with data.make_reader(shuffle_window=16 << 20, batch_size=500) as reader:
        assert sorted(np.concatenate([batch["id"] for batch in reader])) == list(range(12_000))
