"""A plain model of an epoch: lists of rows in memory, put in the order that docs/order.md defines."""

import bisect
import collections
import functools
import hashlib
import itertools
import math
import operator
from dataclasses import dataclass

WORD = 2**64 - 1
GOLDEN = 0x9E3779B97F4A7C15


def scramble(x):
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 & WORD
    x = (x ^ x >> 27) * 0x94D049BB133111EB & WORD
    return x ^ x >> 31


def derive(key, i):
    return scramble(key + (i + 1) * GOLDEN & WORD)


def below(word, n):
    return word * n >> 64


def key_of(n, seed, epoch):
    return int.from_bytes(hashlib.sha256(f"flightsrv order 1 {n} {seed} {epoch}".encode()).digest()[:8], "little")


def permuted(items, key):
    width = max((len(items) - 1).bit_length(), 8)
    bits, keys = width // 2, [derive(key, r) for r in range(8)]

    def at(x):
        while True:
            high, low = x >> bits, x % 2**bits
            for r in range(0, 8, 2):
                high ^= scramble(low ^ keys[r]) % 2 ** (width - bits)
                low ^= scramble(high ^ keys[r + 1]) % 2**bits
            if (x := high << bits | low) < len(items):
                return x

    return [items[at(i)] for i in range(len(items))]


def held_by(blocks, rows):
    """Returns the rows and the bytes of each block that has any of the sorted rows."""
    held = [(rows[bisect.bisect_left(rows, lo) : bisect.bisect_left(rows, hi)], size) for lo, hi, size in blocks]
    return [(inside, size) for inside, size in held if inside]


def bytes_of(blocks):
    return sum(size for *_, size in blocks)


def windowed(rows, blocks, window, key):
    """Takes each block's first row, end and bytes. It leaves out pieces, so a window must hold any block."""
    held = held_by(blocks, rows)
    tape = [(row, b, held[b][1]) for b in permuted(range(len(held)), derive(key, 0)) for row in held[b][0]]
    mean = sum(size for _, size in held) // len(held)
    lanes = next((n for n in (16, 8, 4, 2) if window // n >= mean), 1)
    order, number = [None] * len(rows), 0
    for lane in range(lanes):
        count = len(order[lane::lanes])
        stretch, tape, windows = tape[:count], tape[count:], []
        for (_, size), members in itertools.groupby(stretch, lambda place: place[1:]):
            assert size <= window // lanes
            if not windows or windows[-1][0] + size > window // lanes:
                windows.append([0, []])
            windows[-1][0] += size
            windows[-1][1] += [row for row, *_ in members]
        mixed = []
        for _, members in windows:
            number += 1
            mixed += permuted(members, derive(derive(key, number), 1))
        order[lane::lanes] = mixed
    return order


def count_lanes(request, tables):
    """Returns the lanes of order 2, or 0 if the rows come as in order 1. Takes the blocks of each source."""
    window = request.get("shuffle_window", math.inf)
    beyond = [blocks for blocks in tables if bytes_of(blocks) > window]
    if request.get("order") != 2 or not request["shuffle"] or not beyond:
        return 0
    sizes = [min(max(size for *_, size in b), max(2 * (bytes_of(b) // len(b)), 16 << 20)) for b in beyond]
    fit = max(1, min(window // (size - size // 64) for size in sizes))
    count = sum(map(len, tables)) // len(tables)
    most = min(512, max(count // 16, min(count // 8, 32), 1))
    if "pack" in request or "max_tokens" in request:
        return 1 if request["replicas"] == 1 else min(4 * request["replicas"], fit, most)
    return fit // -(-fit // most)


def laned(rows, blocks, window, lanes, drawn, block_key, key):
    """Returns a lap of order 2 that follows so many draws. Without a window, each lane is one."""
    held = held_by(blocks, rows)
    length = -(-len(held) // 2**17)
    runs = permuted([range(len(held))[b : b + length] for b in range(0, len(held), length)], derive(block_key, 0))
    tape = iter([(i, b, row) for i, run in enumerate(runs) for b in run for row in held[b][0]])
    limit, mean = window and max(1, window // lanes), max(1, bytes_of(held) // len(held))
    order = [None] * len(rows)
    for lane in permuted(range(lanes), derive(block_key, 1)):
        places = range(len(rows))[(lane - drawn) % lanes :: lanes]
        own = [list(run) for _, run in itertools.groupby(itertools.islice(tape, len(places)), lambda at: at[0])]
        count, mixed = -(-len(own) // (8 * max(1, limit // mean))) if window else min(len(own), 1), []
        for number in range(count):
            segment_key = derive(derive(key, lane + 2), number)
            segment = itertools.chain(*own[number * len(own) // count : (number + 1) * len(own) // count])
            parts = [([at[2] for at in part], held[b][1]) for b, part in itertools.groupby(segment, lambda at: at[1])]
            total, before, windows = max(1, bytes_of(parts)), 0, collections.defaultdict(list)
            for inside, size in permuted(parts, derive(segment_key, 0)):
                windows[before * -(-total // limit) // total if window else before // total] += inside
                before += size
            for j, members in enumerate(windows.values()):
                mixed += permuted(members, derive(segment_key, j + 1))
        order[places.start :: lanes] = mixed
    return order


def count_groups(lanes, replicas, shards, size):
    """Returns the number of groups of shards."""
    return max(
        g
        for g in range(1, min(replicas, shards) + 1)
        if shards % g == lanes % g == 0 or g * g <= lanes or (4 * g <= lanes and 4 * g * g <= shards * size)
    )


def dealt(first, sizes, lanes, groups):
    """Returns each shard's positions in a step of order 2, given how many each gets."""
    shards, spare, taken = len(sizes), [], [[] for _ in range(groups)]
    room = [sum(sizes[g::groups]) for g in range(groups)]
    for position in sorted(range(first, first + sum(sizes)), key=lambda p: p % lanes):
        home = position % lanes % shards % groups
        (taken[home] if len(taken[home]) < room[home] else spare).append(position)
    spare = iter(spare)
    runs = [iter(sorted([*own, *itertools.islice(spare, room[g] - len(own))])) for g, own in enumerate(taken)]
    return [list(itertools.islice(runs[shard % groups], size)) for shard, size in enumerate(sizes)]


def added(numbers):
    """Adds in order, rounding each time. The built-in sum makes up for that from Python 3.12 on."""
    return functools.reduce(operator.add, numbers, 0)


def in_split(key, split):
    bucket = int(hashlib.md5(str(key).encode()).hexdigest(), 16) % (2**63 - 1)
    low, high = (added(split["fractions"][: split["index"] + i]) * (2**63 - 2) for i in (0, 1))
    return low <= bucket < high


def chosen(rows, request, tests):
    """Returns the index of the first row of each window. A plain row is a window of one."""
    ngram, firsts, start = request.get("ngram") or {"length": 1}, [], 0
    for i, row in enumerate(rows):
        before = rows[i - 1]
        if i and "group" in ngram and row[ngram["group"]] != before[ngram["group"]]:
            start = i
        if i and "time" in ngram and row[ngram["time"]] - before[ngram["time"]] > ngram["max_gap"]:
            start = i
        first = i + 1 - ngram["length"]
        if first >= start and (first - start) % ngram.get("stride", 1) == 0:
            firsts.append(first)
    if split := request.get("split"):
        tests = [*tests, lambda row: in_split(row[split["column"]], split)]
    return [i for i in firsts if all(test(row) for test in tests for row in rows[i : i + ngram["length"]])]


def divide(total, randoms):
    each, spare = divmod(total, len(randoms))
    counts = []
    for i, word in enumerate(randoms):
        counts.append(each + (below(word, len(randoms) - i) < spare))
        spare -= counts[-1] - each
    return counts


def balanced(rows, labels, n, key):
    classes, drawn = list(dict.fromkeys(labels)), []
    for label, total in zip(classes, divide(n, [derive(key, len(rows) + c) for c in range(len(classes))]), strict=True):
        members = [i for i, other in enumerate(labels) if other == label]
        for i, count in zip(members, divide(total, [derive(key, i) for i in members]), strict=True):
            drawn += [rows[i]] * count
    return sorted(drawn)


def weighted(rows, weights, n, key):
    ends = list(itertools.accumulate(weights))
    points = [(k + (derive(key, k) >> 11) / 2**53) / n * ends[-1] for k in range(n)]
    return [next(row for row, end in zip(rows, ends, strict=True) if end > point) for point in points]


def interleaved(shares, lo, hi, n, key, lane=0):
    """Returns the source of each of n draws."""
    if hi - lo == 1 or n == 0:
        return [lo] * n
    mid = (lo + hi) // 2
    left, total, places = sum(shares[lo:mid]), sum(shares[lo:hi]), []
    minor = min(left, total - left)
    while minor and (not places or places[-1] < n):
        word = derive(derive(key, mid), len(places)) + lane * GOLDEN & WORD
        place = (len(places) * total + below(word, total)) // minor
        places.append(place + (places[-1:] == [place]))
    places = set(places)
    goes_left = [(p in places) == (2 * left <= total) for p in range(n)]
    lefts = iter(interleaved(shares, lo, mid, sum(goes_left), key, lane))
    rights = iter(interleaved(shares, mid, hi, n - sum(goes_left), key, lane))
    return [next(lefts if is_left else rights) for is_left in goes_left]


def mixed(shares, lanes, before, end, key):
    """Returns the source of each draw up to the end, and its number in that source. Takes those of the draws before."""
    given, rest = set(before), range(len(before), end)
    counts = collections.Counter(p % lanes for p in rest)
    sources = {lane: iter(interleaved(shares, 0, len(shares), n, key, lane)) for lane, n in counts.items()}

    def left(source, first, step):
        return (d for d in itertools.count(first, step) if (source, d) not in given)

    ahead = functools.cache(lambda source, lane: itertools.count(next(left(source, lane, lanes)), lanes))
    picked = [(source := next(sources[p % lanes]), next(ahead(source, p % lanes))) for p in rest]

    due = collections.Counter(interleaved(shares, 0, len(shares), len(rest), key))
    swaps, all_surplus, all_missing = {}, [], []
    for source in range(len(shares)):
        wanted = {(source, d) for d in itertools.islice(left(source, 0, 1), due[source])}
        own = {draw for draw in picked if draw[0] == source}
        surplus, missing = sorted(own - wanted), sorted(wanted - own)
        swaps.update(zip(surplus, missing, strict=False))
        all_surplus += surplus[len(missing) :]
        all_missing += missing[len(surplus) :]
    swaps.update(zip(all_surplus, all_missing, strict=True))
    return [swaps.get(draw, draw) for draw in picked]


@dataclass
class Position:
    pieces: list  # of (source, row, the tokens that earlier positions hold)
    settled: int  # the draws that this position and those before it depend on


def spread(groups, key):
    if len(groups) < 2:
        return groups
    half = (len(groups) + 1) // 2
    first, second = spread(groups[:half], derive(key, 0)), spread(groups[half:], derive(key, 1))
    pairs = [pair[:: -1 if derive(key, j + 2) % 2 else 1] for j, pair in enumerate(zip(first, second, strict=False))]
    return [group for pair in pairs for group in pair] + first[len(second) :]


def pooled(draws, laps, cost, size, is_batch, one_pool, key):
    positions, done = [], 0
    for number in itertools.count():
        if done == len(draws):
            return positions
        pool, groups = [], []
        while done < len(draws) and not (pool and laps[done]) and (one_pool or sum(map(cost, pool)) < 256 * size):
            pool, done = [*pool, draws[done]], done + 1
        pool.sort(key=cost, reverse=True)
        while pool:
            if is_batch:
                group, pool = pool[: size // cost(pool[0])], pool[size // cost(pool[0]) :]
            else:
                group, rest, room = [], [], size
                for draw in pool:
                    (group if cost(draw) <= room else rest).append(draw)
                    room -= cost(draw) if cost(draw) <= room else 0
                pool = rest
            groups.append(Position([(*draw, 0) for draw in group], done))
        positions += groups if key is None else spread(groups, derive(key, number))


def cut(draws, cost, size):
    tokens = [(i, k) for i, draw in enumerate(draws) for k in range(cost(draw))]
    rows = [tokens[at : at + size] for at in range(0, len(tokens), size)]
    return [
        Position([(*draws[i], next(run)[1]) for i, run in itertools.groupby(row, lambda t: t[0])], row[-1][0] + 1)
        for row in rows
    ]


class Epoch:
    """Each source is a list of rows, its blocks, and the tests of its filters."""

    def __init__(self, request, sources):
        self.request, self.tables, self.blocks = request, [s[0] for s in sources], [s[1] for s in sources]
        self.seed, self.epoch, self.shuffles = request["seed"], request["epoch"], request["shuffle"]
        self.rows = [chosen(rows, request, tests) for rows, _, tests in sources]
        self.length = request.get("epoch_length", sum(map(len, self.rows))) if any(self.rows) else 0
        if self.length and (column := request.get("balance") or request.get("weights")):
            last = request.get("ngram", {"length": 1})["length"] - 1
            values = [self.tables[0][row + last][column] for row in self.rows[0]]
            key = derive(key_of(self.length, self.seed, self.epoch), -2)
            self.rows = [(balanced if "balance" in request else weighted)(self.rows[0], values, self.length, key)]
        self.laps, self.drawn, self.draws, self.positions, self.shares = {}, [], [], [], None
        self.lanes = count_lanes(request, self.blocks)
        self.start = 0  # of the latest weights
        self.reweigh([source["weight"] for source in request.get("mix", [{"weight": 1}])], 0)

    def is_windowed(self, source):
        return bytes_of(self.blocks[source]) > self.request.get("shuffle_window", math.inf)

    def key(self, source, lap):
        seed = derive(derive(self.seed, source), lap) if source or lap else self.seed
        return key_of(len(self.rows[source]), seed, self.epoch)

    def draw(self, source, i):
        rows = self.rows[source]
        lap = i // len(rows)
        if (source, lap) not in self.laps:
            key, blocks, window = self.key(source, lap), self.blocks[source], self.request.get("shuffle_window")
            if self.lanes and self.is_windowed(source):
                rows = laned(rows, blocks, window, self.lanes, lap * len(rows), key, key)
            elif self.lanes and bytes_of(blocks) > sum(map(bytes_of, self.blocks)) // (256 * len(self.blocks)):
                rows = laned(rows, blocks, None, self.lanes, lap * len(rows), self.key(source, 0), key)
            elif self.shuffles and self.is_windowed(source):
                rows = windowed(rows, blocks, window, key)
            elif self.shuffles:
                rows = permuted(rows, key)
            self.laps[source, lap] = rows
        return source, self.laps[source, lap][i % len(rows)]

    def reweigh(self, weights, position):
        """Keeps the draws that the positions before one depend on, and makes the rest anew."""
        shares = [max(1, int(w / added(weights) * 2**32 + 0.5)) if w else 0 for w in weights]
        settled = self.positions[position - 1].settled if position else 0
        if shares == self.shares or settled == self.length:
            return
        first = self.positions[self.start - 1].settled if self.start else 0
        self.positions[self.start :] = self.grouped(self.draws[first:settled], first)
        self.start, self.shares, self.draws = len(self.positions), shares, self.draws[:settled]
        key = derive(key_of(self.length, self.seed, self.epoch), -3) if self.shuffles else 0
        self.drawn[settled:] = mixed(shares, self.lanes or 1, self.drawn[:settled], self.length, derive(key, settled))
        self.draws += [self.draw(*d) for d in self.drawn[settled:]]
        self.positions += self.grouped(self.draws[settled:], settled)

    def grouped(self, draws, before):
        pack, budget = self.request.get("pack"), self.request.get("max_tokens")

        def length(draw):
            return max(1, len(self.tables[draw[0]][draw[1]][(pack or budget)["column"]] or ()))

        key = derive(key_of(before, self.seed, self.epoch), -4) if self.shuffles else None
        laps, taken = [], collections.Counter(source for source, _ in self.draws[:before])
        for source, _ in draws:
            laps.append(taken[source] > 0 and taken[source] % len(self.rows[source]) == 0)
            taken[source] += 1
        one_pool = not {"mix", "balance", "weights"} & self.request.keys() and self.shuffles and not self.is_windowed(0)
        if budget:
            step = budget["multiple"]
            positions = pooled(
                draws, laps, lambda d: -(-length(d) // step) * step, budget["budget"], True, one_pool, key
            )
        elif pack and pack.get("cut"):
            positions = cut(draws, length, pack["length"])
        elif pack:
            positions = pooled(
                draws, laps, lambda d: min(length(d), pack["length"]), pack["length"], False, one_pool, key
            )
        else:
            positions = [Position([(*draw, 0)], i + 1) for i, draw in enumerate(draws)]
        return [Position(p.pieces, before + p.settled) for p in positions]

    def steps(self, start, shards, size, remainder):
        """Returns, for each step and shard, each position of the batch and whether it is genuine."""
        end, steps = len(self.positions), []
        for first in range(start, end, shards * size):
            if remainder == "drop" and first + shards * size > end:
                break
            count = size if remainder == "mask" else min(size, -(-(end - first) // shards))
            places = [[first + shard + i * shards for i in range(count)] for shard in range(shards)]
            batches = [
                [(p if p < end else self.start + (p - end) % (end - self.start), p < end) for p in batch]
                for batch in places
            ]
            if self.lanes:
                batches = self.dealt_by_lanes(first, batches, size)
            steps.append(
                [[(self.positions[p], real) for p, real in batch if real or remainder != "exact"] for batch in batches]
            )
        return steps

    def dealt_by_lanes(self, first, batches, size):
        """Takes a step's batches under order 1, whose sizes stay."""
        shards, sizes = len(batches), [sum(real for _, real in batch) for batch in batches]
        groups = count_groups(self.lanes, self.request["replicas"], shards, size)
        filler = [[p for p, _ in batch] for batch in batches]
        if sum(sizes) < shards * size <= first - self.start:
            filler = dealt(first - shards * size, [size] * shards, self.lanes, groups)
        return [
            [(p, True) for p in own] + [(p, False) for p in repeated[len(own) : len(batch)]]
            for own, repeated, batch in zip(dealt(first, sizes, self.lanes, groups), filler, batches, strict=True)
        ]
