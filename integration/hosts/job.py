"""A training job. Its ranks wait for each other after every step, as they do in an all-reduce."""

import json
import select
import signal
import time
from contextlib import suppress

from .check import Checker
from .cluster import PATIENCE, RANKS, Cluster, Program, wait_for


def send(program: Program, message: object) -> None:
    with suppress(BrokenPipeError):  # `receive` notices
        program.process.stdin.write(json.dumps(message).encode() + b"\n")


def receive(program: Program) -> dict | None:
    """Returns a program's next answer, or None if it has ended."""
    line = b""
    while not line.endswith(b"\n"):
        if not select.select([program.process.stdout], [], [], PATIENCE)[0]:
            raise program.failure(f"has not answered for {PATIENCE} s")
        if not (piece := program.process.stdout.read(1 << 16)):
            return None
        line += piece
    return json.loads(line)


class Job:
    """Rank 0 is never restarted, so that a leak would show. It makes new readers when the job is resized."""

    def __init__(self, cluster: Cluster, readers: dict[str, dict], checkers: dict[str, Checker]) -> None:
        self.ranks = [cluster.client(f"rank{i}", "rank.py", "read") for i in range(RANKS)]
        self.checkers, self._readers = checkers, readers
        self.size, self._wanted_size = 0, RANKS
        self.step_ends: list[float] = []
        self._states: dict[str, dict] = {}
        self._leaving: list[tuple] = []  # ranks and their processes, which were told to exit

    def resize(self, size: int) -> None:
        self._wanted_size = size
        wait_for(lambda: self.size == size, "the job to be resized")

    def wait_for_steps(self, count: int) -> None:
        for goal in range(len(self.step_ends) + 1, len(self.step_ends) + count + 1):
            wait_for(lambda goal=goal: len(self.step_ends) >= goal, "a step")

    def step(self) -> None:
        if (size := self._wanted_size) != self.size:
            self._dismiss(self.ranks[1 : self.size])
            for rank in range(size):
                self._start(rank, size)
        else:
            for program in self.ranks[:size]:
                send(program, None)
        steps = [self._collect(rank, size) for rank in range(size)]
        for name, checker in self.checkers.items():
            checker.check([step[name] for step in steps])
        self._states, self.size = {name: step["state"] for name, step in steps[-1].items()}, size
        self.step_ends.append(time.monotonic())

    def _start(self, rank: int, size: int) -> None:
        if not (program := self.ranks[rank]).is_meant_to_run:
            program.start()
            program.is_meant_to_run = True
        send(program, {"readers": self._readers, "states": self._states, "place": {"shard": rank, "shards": size}})

    def _collect(self, rank: int, size: int) -> dict:
        """Returns a rank's step. One that was killed starts again from the job's last state."""
        program = self.ranks[rank]
        while (step := receive(program)) is None:
            program.process.communicate()
            if program.is_meant_to_run:
                raise program.failure(f"exited with {program.process.returncode}")
            self._start(rank, size)
        return step

    def kill(self, rank: int) -> None:
        self.ranks[rank].stop(signal.SIGKILL)

    def _dismiss(self, ranks: list[Program]) -> None:
        for program in ranks:
            program.process.stdin.close()
            program.process.stdout.close()
            program.is_meant_to_run = False
            self._leaving.append((program, program.process))

    def finish(self) -> None:
        self._dismiss(self.ranks[: self.size])
        for program, process in self._leaving:
            if process.wait(PATIENCE):
                raise program.failure(f"exited with {process.returncode} when it was told to end")
