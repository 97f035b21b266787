"""Hosts in network namespaces. Each has one link, to the router, which is this process's namespace."""

import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

SUBNET = "192.0.2.0/24"  # reserved for examples; no namespace has a route beyond it
ROUTER, HOSTS = "192.0.2.1", "192.0.2.128/25"
MTU = 9000


@dataclass(frozen=True)
class Host:
    name: str
    address: str
    pid: int  # of the process that keeps its namespaces

    @property
    def prefix(self) -> list[str]:
        """The words before a command that runs on this host."""
        return ["nsenter", f"--target={self.pid}", "--net", "--uts"]


def ip(*steps: str, on: Host | None = None) -> None:
    subprocess.run([*(on.prefix if on else []), "ip", "-batch", "-"], input="\n".join(steps), text=True, check=True)


def start_and_wait(*command: str | Path) -> subprocess.Popen:
    """Starts a program that prints a line when it is ready, and ends with its input."""
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True)
    if not process.stdout.readline():
        raise RuntimeError(f"{command[0]} did not start")
    return process


class Network:
    def __init__(self, delayline: Path) -> None:
        if subprocess.check_output(["ip", "route"]):
            raise RuntimeError("the hosts need an empty network namespace")
        self._delayline, self._keepers, self._naming = delayline, [], threading.Lock()
        Path("/proc/sys/net/ipv4/ip_forward").write_text("1")
        ip("link set lo up", f"address add {ROUTER} dev lo")

    def add(self, name: str) -> Host:
        script = f"echo {name} >/proc/sys/kernel/hostname; echo; exec cat"
        self._keepers.append(start_and_wait("unshare", "--net", "--uts", "sh", "-c", script))
        host = Host(name, f"192.0.2.{128 + len(self._keepers)}", self._keepers[-1].pid)
        ip(f"link add name {name} type veth peer name eth0 netns {host.pid}")
        ip("link set lo up", on=host)
        self._route(host, name, "eth0", metric=2)
        return host

    def _route(self, host: Host, near: str, far: str, metric: int) -> None:
        ip(f"link set dev {near} up mtu {MTU}", f"route add {host.address} dev {near} metric {metric}")
        ip(
            f"link set dev {far} up mtu {MTU}",
            f"address add {host.address} dev {far}",
            f"route add {SUBNET} via {ROUTER} dev {far} onlink metric {metric}",
            on=host,
        )

    @contextmanager
    def cut(self, host: Host, other: Host | None = None) -> Iterator[None]:
        """Silently drops the packets between a host and another, or all others. The router still reaches it."""
        ends = host.address, other.address if other else HOSTS
        rules = [f"from {a} to {b} blackhole" for a, b in (ends, ends[::-1])]
        ip(*(f"rule add {rule}" for rule in rules))
        yield
        ip(*(f"rule del {rule}" for rule in rules))

    @contextmanager
    def delay(self, host: Host, milliseconds: int) -> Iterator[None]:
        """Routes a host's packets through a delay line. Its interfaces and their routes go when it ends."""
        with self._naming:  # every delay line starts with the same two names
            line = start_and_wait(self._delayline, f"-delay={milliseconds}ms")
            ip(f"link set dev near name slow-{host.name}", f"link set dev far netns {host.pid}")
        with line:
            self._route(host, f"slow-{host.name}", "far", metric=1)
            yield
