"""Reads two shards of a shuffled epoch with nothing but pyarrow.

go run ./cmd/flightsrv serve examples/figures.jsonl
python examples/read_epoch.py [URI]
"""

import json
import sys

import pyarrow.flight as flight

client = flight.connect(sys.argv[1] if len(sys.argv) > 1 else "grpc://127.0.0.1:8815")
request = {"dataset": "figures", "epoch": 0, "shards": 2, "batch_size": 32}
info = client.get_flight_info(flight.FlightDescriptor.for_command(json.dumps(request)))

for shard, endpoint in enumerate(info.endpoints):
    for chunk in client.do_get(endpoint.ticket):
        step = json.loads(chunk.app_metadata.to_pybytes())["step"]
        pixels = chunk.data["pixels"].to_numpy_ndarray()
        print(f"shard {shard}, step {step}: pixels {pixels.shape}")
