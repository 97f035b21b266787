"""Has programs/chores.py warm, map, remove and collect, on a host of its own."""

import itertools
import threading

from .cluster import Cluster, wait_for
from .job import receive, send


class Upkeep:
    def __init__(self, cluster: Cluster) -> None:
        self.program = cluster.client("upkeep", "chores.py", "write")
        self.program.start()
        self.days = self.outages = 0

    def do(self, chore: str, *arguments: object) -> object:
        """Repeats a chore for as long as it meets an outage. Any other error is a failure."""
        answer = {}

        def attempt() -> bool:
            nonlocal answer
            send(self.program, [chore, *arguments])
            if (answer := receive(self.program)) is None:
                raise self.program.failure(f"failed in {chore}")
            self.outages += "outage" in answer
            return "result" in answer

        wait_for(attempt, f"{chore} to succeed")
        return answer["result"]

    def work(self, keep: list[str], pause: float, stop: threading.Event) -> None:
        for day in itertools.count():
            self.do("warm", day)
            self.do("map_and_read", day)
            self.do("rm", day, keep)
            self.do("gc", day)
            self.days += 1
            if stop.wait(pause):
                return
