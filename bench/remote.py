"""Times loaders whose data is on another host: behind a Flight server, or in a bucket."""

import json
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import pyarrow.flight as flight
import pyarrow.fs

from bench import entrant, link, report
from bench.arrays import Batch, to_numpy
from bench.contenders import LIBRARIES, ours
from bench.contenders.contender import Contender, Layout, Loader, Setting
from bench.delivery import Turn
from bench.race import Race
from bench.servers import BINARY, bucket, start
from bench.workloads import DATA, WORKLOADS, Workload

FIRST_SECONDS, TURN_SECONDS = 8, 1.5


def open_stock_client(setting: Setting) -> Loader:
    client = flight.connect(setting.server)

    def read(epoch: int, _: Layout) -> Iterator[Batch]:
        request = {"dataset": setting.workload.name, "epoch": epoch, "batch_size": setting.workload.batch_size}
        return (to_numpy(chunk.data, ragged=False) for chunk in client.do_get(flight.Ticket(json.dumps(request))))

    return read


def behind_servers(stack: ExitStack, far: list[str], workload: Workload) -> Iterator[tuple[Contender, Setting]]:
    setting = stack.enter_context(entrant.prepared(ours.READER, workload))
    serve = [BINARY, "serve", f"--cache={setting.folder}", f"--listen={link.FAR}:0", "--insecure"]
    rival = [sys.executable, "-m", "bench.pyarrow_server", str(workload.file()), link.FAR]
    for contender, command in [
        (replace(ours.READER, key="server", name="flightsrv, from its server"), serve),
        (replace(ours.READER, key="rival", name="A pyarrow Flight server and client", open=open_stock_client), rival),
    ]:
        yield contender, replace(setting, server=stack.enter_context(start(*far, *command)))


def in_bucket(stack: ExitStack, far: list[str], workload: Workload) -> Iterator[tuple[Contender, Setting]]:
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=DATA)), "store")
    root = stack.enter_context(bucket(folder, f"{link.FAR}:9000", far))
    store = pyarrow.fs.S3FileSystem(endpoint_override=os.environ["AWS_ENDPOINT_URL"], region="us-east-1")
    for contender in (contender for contender in [ours.READER, *LIBRARIES] if contender.reads_s3):
        setting, url = stack.enter_context(entrant.prepared(contender, workload)), f"{root}/{contender.key}"
        pyarrow.fs.copy_files(str(setting.folder), url.removeprefix("s3://"), destination_filesystem=store)
        yield replace(contender, name=f"{contender.name}, from a bucket"), replace(setting, url=url)


def race_over_link(name: str, rounds: int) -> None:
    workload, entrants, firsts = WORKLOADS[name], [], []
    with ExitStack() as stack:
        far = stack.enter_context(link.far_host())
        round_trip, bare_rate = link.probe(far)
        for contender, setting in [*behind_servers(stack, far, workload), *in_bucket(stack, far, workload)]:
            os.sync()
            entrants.append(stack.enter_context(entrant.start(contender, setting)))
            firsts.append(entrants[-1].take(Turn("plain", FIRST_SECONDS)))
        race = Race(entrants)
        for one, first in zip(entrants, firsts, strict=True):
            race.check(one, first)
        later = race.run(rounds, TURN_SECONDS)
    report.table(
        f"{name}, in thousands of rows a second. A round trip takes {round_trip * 1000:.1f} ms, and bare TCP "
        f"carries {bare_rate / 1e6:.0f} MB/s, or {report.figure(bare_rate / race.row_bytes / 1000)} thousand rows",
        ["Loader", f"The first epoch, or its first {FIRST_SECONDS} s", "After that"],
        [
            [one.contender.name, report.figure(first.rows / first.seconds / 1000), report.figure(result.rate / 1000)]
            for one, first, result in zip(entrants, firsts, later.values(), strict=True)
        ],
    )


def measure(workload: Workload, rounds: int) -> None:
    link.run_isolated(f"from bench.remote import race_over_link; race_over_link({workload.name!r}, {rounds})")
