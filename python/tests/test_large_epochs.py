"""Epochs that are planned by tiles, through the readers."""

import json
import signal
import threading

import pytest
from samples import take

import flightsrv
from flightsrv._client import planning


def packed_ids(batches):
    return [
        row.tolist()[:row_length]
        for batch in batches
        for row, row_length in zip(batch["id"], batch["id_length"], strict=True)
    ]


def test_a_long_packed_mix_resumes_on_other_shards_and_with_other_weights(numbers):
    def reader(odd, **options):
        sources = [{"dataset": numbers, "weight": 1, "filter": "id % 2 == 0"}]
        sources.append({"dataset": numbers, "weight": odd, "filter": "id % 2 == 1"})
        pack = {"column": "tokens", "length": 8}
        return flightsrv.mix(sources).make_reader(pack=pack, epoch_length=10**12, columns="id", **options)

    want, stopped = packed_ids(take(reader(1, batch_size=4), 5)), reader(1, batch_size=4)
    assert len(stopped) > 2**32
    assert packed_ids(take(stopped, 3)) == want[:12]
    state = json.loads(json.dumps(stopped.state_dict()))
    for shard in range(2):
        resumed = reader(1, batch_size=4, shard=shard, shards=2)
        resumed.load_state_dict(state)
        assert packed_ids(take(resumed, 1)) == want[12 + shard :: 2]
    even = reader(0, batch_size=4)
    even.load_state_dict(state)
    assert {row % 2 for group in packed_ids(take(even, 9)) for row in group} == {0}


def test_a_slow_plan_is_reported_and_can_be_interrupted(monkeypatch, request):
    notes, ended = [], threading.Event()
    request.addfinalizer(ended.set)
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job ignores it
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))

    def interrupt(note, *args):
        notes.append(note % args)
        signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(planning, "_FIRST_NOTE_SECONDS", 0)
    monkeypatch.setattr(planning.log, "warning", interrupt)
    with pytest.raises(KeyboardInterrupt):
        planning.wait_for(iter(ended.wait, True), "grpc://there")
    assert "grpc://there has been planning" in notes[0]
