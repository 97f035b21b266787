"""The tables of a run's report."""

import itertools
from dataclasses import dataclass

from .faults import KINDS, Fault
from .usage import Usage


@dataclass
class Round:
    faults: list[Fault]
    began: float
    healed: float
    ended: float

    def stall(self, step_ends: list[float], since: float) -> float:
        """Returns the longest time that the job waited for a step, counted from `since`."""
        times = [since, *(end for end in step_ends if since < end <= self.ended)]
        return max(later - earlier for earlier, later in itertools.pairwise(times))


def table(*rows: list) -> str:
    lines = [f"| {' | '.join(map(str, row))} |" for row in rows]
    return "\n".join([lines[0], "|---" * len(rows[0]) + "|", *lines[1:]])


def stalls(rounds: list[Round], step_ends: list[float]) -> str:
    rows = []
    for kind in [*KINDS, "two at once"]:
        if chosen := [r for r in rounds if kind == (r.faults[0].kind if len(r.faults) == 1 else "two at once")]:
            longest = max(fault.seconds for r in chosen for fault in r.faults)
            stall = max(r.stall(step_ends, r.began) for r in chosen)
            after = max(r.stall(step_ends, r.healed) for r in chosen)
            rows.append([kind, len(chosen), f"{longest:.0f} s" if longest else "", f"{stall:.1f} s", f"{after:.1f} s"])
    return table(["Fault", "Times", "Longest fault", "Longest stall", "Longest stall after its end"], *rows)


def resources(usage: Usage) -> str:
    rows = [
        [", ".join(key), *(f"{value:.0f}" for value in [*usage.quarters(key), max(values)])]
        for key, values in usage.samples.items()
    ]
    return table(["Median in quarter", 1, 2, 3, 4, "Peak"], *rows)
