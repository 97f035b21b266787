"""The rival: a pyarrow Flight server that holds a table in RAM, and shuffles it with `take`."""

import json
import sys

import numpy as np
import pyarrow.flight as flight
import pyarrow.parquet as pq


class TakeServer(flight.FlightServerBase):  # type: ignore[misc]
    def __init__(self, path: str, host: str) -> None:
        super().__init__(f"grpc://{host}:0")
        # One contiguous batch is the form that `take` is fastest on.
        (self.rows,) = pq.read_table(path).combine_chunks().to_batches()

    def do_get(self, _context: object, ticket: flight.Ticket) -> flight.GeneratorStream:
        request = json.loads(ticket.ticket)
        order = np.random.default_rng(request["epoch"]).permutation(self.rows.num_rows)
        size = request["batch_size"]
        batches = (self.rows.take(order[start : start + size]) for start in range(0, len(order), size))
        return flight.GeneratorStream(self.rows.schema, batches)


if __name__ == "__main__":
    path, host = sys.argv[1:]
    server = TakeServer(path, host)
    print(f"listening on grpc://{host}:{server.port}", flush=True)
    server.serve()
