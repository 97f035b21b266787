"""Loads one server with many streams, and with streams that are cancelled. The clients are in gocrowd/."""

import os
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import trustme
from prometheus_client.parser import text_string_to_metric_families

from bench import report
from bench.memory import allocated_mib, sampling
from bench.servers import BINARY, free_address, launch, warm
from bench.workloads import DATA, Workload

MEMORY_MIB, FEW, MANY, CANCELLED = 512, 4, 256, 1000
# The number of shards that the many streams divide among them. Dense is fast, so in a short run the
# clients would spend much of the time on page faults in their 256 sets of buffers.
SHARDS = {"dense": 4, "tabular": 16, "tokens": 16}
SETTLING_SECONDS = 35


@dataclass
class Target:
    workload: Workload
    folder: Path
    uri: str
    pid: int
    page: str

    def load(self, streams: int, shards: int, epochs: int, *flags: str) -> tuple[float, float, float]:
        """Returns the bytes a second, the most MiB that the server held, and its processor time for each GB."""
        options = {"server": self.uri, "dataset": self.workload.name, "batch-size": self.workload.batch_size}
        options |= {"streams": streams, "shards": shards, "epochs": epochs, "ca": self.folder / "ca.pem"}
        command = [str(self.folder / "gocrowd"), *flags, *(f"-{key}={value}" for key, value in options.items())]
        before = self.processor_seconds()
        with sampling(lambda: allocated_mib(self.pid), 0.02) as mib:
            sent, seconds = map(float, subprocess.check_output(command).split())
        return sent / seconds, max(mib), (self.processor_seconds() - before) / max(sent, 1) * 1e9

    def processor_seconds(self) -> float:
        fields = Path(f"/proc/{self.pid}/stat").read_text().split()
        return (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")

    def holdings(self) -> tuple[int, int, float]:
        """Returns its goroutines, its open files and its allocated MiB. The request itself adds some goroutines."""
        goroutines, files = min(self.look() for _ in range(20))
        return goroutines, files, allocated_mib(self.pid)

    def look(self) -> tuple[int, int]:
        with urllib.request.urlopen(f"http://{self.page}/metrics") as response:
            values = {f.name: f.samples[0].value for f in text_string_to_metric_families(response.read().decode())}
        return int(values["go_goroutines"]), int(values["process_open_fds"])


@contextmanager
def prepared(workload: Workload) -> Iterator[Path]:
    """Yields a folder with the cache, the clients' program and certificates."""
    source = workload.file()
    with tempfile.TemporaryDirectory(dir=DATA) as name:
        folder, authority = Path(name), trustme.CA()
        warm(source, "--cache", folder / "cache")
        subprocess.run(["go", "build", "-o", folder, "./gocrowd"], cwd=Path(__file__).parent, check=True)
        authority.cert_pem.write_to_path(folder / "ca.pem")
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "server.pem")
        yield folder


@contextmanager
def serving(workload: Workload, folder: Path, *flags: str) -> Iterator[Target]:
    page = free_address()
    serve = ["serve", f"--cache={folder / 'cache'}", "--listen=127.0.0.1:0", f"--http={page}"]
    with launch(BINARY, *serve, f"--memory={MEMORY_MIB}MiB", *flags) as (uri, pid):
        target = Target(workload, folder, uri, pid, page)
        target.load(FEW, FEW, 1)  # it maps the parts, which stay mapped
        yield target


def measure(workload: Workload, rounds: int) -> None:
    with prepared(workload) as folder:
        tls = [f"--tls-{part}={folder / 'server.pem'}" for part in ("cert", "key")]
        epochs = MANY // SHARDS[workload.name]
        cases = {
            f"{FEW} streams": (FEW, FEW, []),
            f"{MANY} streams": (MANY, SHARDS[workload.name], []),
            f"{MANY}, with TLS": (MANY, SHARDS[workload.name], tls),
        }
        with ExitStack() as stack:
            loads = [(stack.enter_context(serving(workload, folder, *case[2])), *case[:2]) for case in cases.values()]
            runs = [[target.load(streams, shards, epochs) for target, streams, shards in loads] for _ in range(rounds)]
        print(f"{workload.name}, in a crowd, with --memory {MEMORY_MIB}MiB (targets: rate 0.8, memory 1)")
        for i, label in enumerate(cases):
            rates, peaks, costs = zip(*(run[i] for run in runs), strict=True)
            ratio = median(rates) / median(run[0][0] for run in runs)
            report.line(
                label,
                f"{report.gigabytes(rates)}  {ratio:.2f}x, "
                f"peak memory {max(peaks) / MEMORY_MIB:.2f}x, {median(costs):.2f} core-seconds a GB",
            )
        with serving(workload, folder) as target:
            cancel(target)


def cancel(target: Target) -> None:
    """Measures an idle server both times, because it returns memory only when idle."""
    time.sleep(SETTLING_SECONDS)
    before = target.holdings()
    _, peak, _ = target.load(50, FEW, CANCELLED // FEW, "-cancel")
    time.sleep(SETTLING_SECONDS)
    after = target.holdings()
    changes = (
        f"{what} {a:.0f} to {b:.0f}" for what, a, b in zip(("goroutines", "files", "MiB"), before, after, strict=True)
    )
    print(f"  {CANCELLED:,} cancelled  {', '.join(changes)}; {peak:.0f} MiB at the peak", flush=True)
