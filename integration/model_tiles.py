"""A plain model of an epoch that is planned by tiles, as docs/order.md defines it."""

import bisect
import collections
import itertools
import math
from dataclasses import dataclass

import model
from model import Position, added, below, derive, key_of, permuted

MAX_LISTED = 2**23


def ceil_div(a, b):
    return -(-a // b)


@dataclass
class Part:
    """The j-th of k parts of some items. It is listed only when it is read."""

    items: list
    j: int
    k: int
    in_order: bool

    def __iter__(self):
        n, j, k = len(self.items), self.j, self.k
        if self.in_order:
            return iter(self.items[j * n // k : (j + 1) * n // k])
        places = (i * k + (j + below(derive(0, i), k)) % k for i in range(ceil_div(n, k)))
        return (self.items[place] for place in places if place < n)


def dealt(items, k, in_order):
    return [Part(items, j, k, in_order) for j in range(k)]


def sampled(tiles, values, is_balance, n, key):
    """Takes each tile's chosen rows, and returns each tile's draws."""
    if is_balance:
        sizes = collections.Counter(values[row] for tile in tiles for row in tile)
        takers = [collections.defaultdict(list) for _ in tiles]
        for classes, tile in zip(takers, tiles, strict=True):
            for i, row in enumerate(tile):
                classes[values[row]].append(i)
        weights = [[len(members) / sizes[label] for label, members in classes.items()] for classes in takers]
    else:
        weights = [[float(values[row]) for row in tile] for tile in tiles]
    starts = list(itertools.accumulate(map(added, weights), initial=0))

    def draws_below(weight):
        point = weight / starts[-1] * n
        return min(n, int(point) + ((derive(key, int(point)) >> 11) / 2**53 < point - int(point)))

    drawn = []
    for t, tile in enumerate(tiles):
        ends = [draws_below(starts[t] + weight) for weight in itertools.accumulate(weights[t], initial=0)]
        counts = [end - start for start, end in itertools.pairwise(ends)]
        if is_balance:
            by_row = {}
            for members, count in zip(takers[t].values(), counts, strict=True):
                words = [derive(derive(derive(key, -1), t), i) for i in members]
                by_row |= zip(members, model.divide(count, words), strict=True)
            counts = [by_row[i] for i in range(len(tile))]
        drawn.append([row for row, count in zip(tile, counts, strict=True) for _ in range(count)])
    return drawn


def packed(rows, cost, size):
    """Each packed row takes the longest row that fits, again and again."""
    waiting, groups = collections.defaultdict(collections.deque), []
    for row in rows:
        waiting[cost(row)].append(row)
    costs = sorted(waiting)
    while costs:
        groups.append([])
        room = size
        while fitting := bisect.bisect(costs, room):
            longest = costs[fitting - 1]
            groups[-1].append(waiting[longest].popleft())
            room -= longest
            if not waiting[longest]:
                costs.remove(longest)
    return groups


def batched(rows, cost, size):
    rows, groups, done = sorted(rows, key=cost, reverse=True), [], 0
    while done < len(rows):
        groups.append(rows[done : done + size // cost(rows[done])])
        done += len(groups[-1])
    return groups


def is_tiled(request, sources):
    """Leaves out a filter or a split alone, which takes more rows than a model can hold."""
    if request.get("order") != 2 or request.keys() & {"ngram", "row_groups", "rows"}:
        return False
    is_long = max(sum(len(rows) for rows, *_ in sources), request.get("epoch_length", 0)) > MAX_LISTED
    if request.keys() & {"pack", "max_tokens"}:
        return is_long or model.count_lanes(request, [blocks for _, blocks, _ in sources]) > 0
    return is_long and bool(request.keys() & {"balance", "weights"})


class Source:
    def __init__(self, epoch, index, table, blocks, tests):
        self.epoch, self.index, self.table, request = epoch, index, table, epoch.request
        self.rule = request.get("pack") or request.get("max_tokens")
        self.size = self.rule and (self.rule.get("length") or self.rule["budget"])
        self.in_order, self.is_cut = not request["shuffle"], self.rule and self.rule.get("cut")
        self.is_windowed = request["shuffle"] and epoch.is_windowed(index)
        is_small = model.bytes_of(blocks) <= sum(map(model.bytes_of, epoch.blocks)) // (256 * len(epoch.blocks))
        self.lanes = epoch.lanes if epoch.lanes and (self.is_windowed or not is_small) else 1
        self.chosen = model.chosen(table, request, tests)
        self.tiles = self.tile(blocks)
        self.laps = {}

    def tile(self, blocks):
        """Returns the chosen rows of each tile."""
        held = [
            (rows, end - first, size)
            for first, end, size in blocks
            if (rows := self.chosen[bisect.bisect_left(self.chosen, first) : bisect.bisect_left(self.chosen, end)])
        ]
        if not held:
            return []
        rows, size, by_bytes = sum(n for _, n, _ in held), sum(size for *_, size in held), 0
        if self.in_order:
            by_bytes = ceil_div(size, 2**28)
        elif self.is_windowed:
            by_bytes = ceil_div(size, max(self.epoch.request["shuffle_window"] // self.lanes, 1))
        if self.rule:
            groups = min(sum(len(row[self.rule["column"]] or ()) for row in self.table) // self.size, len(self.table))
            by_bytes = min(by_bytes, groups * rows // len(self.table) // 256)
        count = min(max(by_bytes, ceil_div(rows * self.lanes, 2**25), 8 * (self.lanes - 1), 1), len(held))
        return [[row for rows, *_ in tile for row in rows] for tile in dealt(held, count, self.in_order)]

    def cost(self, row):
        length = max(1, len(self.table[row][self.rule["column"]] or ()))
        if "budget" in self.rule:
            return ceil_div(length, self.rule["multiple"]) * self.rule["multiple"]
        return length if self.is_cut else min(length, self.size)

    def pools(self, epoch):
        """Returns the draws of each pool of each tile."""
        request, tiles = self.epoch.request, self.tiles
        if column := request.get("balance") or request.get("weights"):
            key = derive(key_of(self.epoch.length, request["seed"], epoch), -2)
            tiles = sampled(tiles, [row[column] for row in self.table], "balance" in request, self.epoch.length, key)
        pools = []
        for draws in tiles:
            count = ceil_div(len(draws), 2**18)
            if self.rule and not self.is_cut and (column or self.in_order):
                count = max(count, sum(map(self.cost, draws)) // (256 * self.size))
            pools.append(dealt(draws, count, self.in_order))
        return pools

    def groups(self, draws, key):
        """Returns the pieces of each group. With no key, nothing is shuffled."""
        draws = list(draws) if key is None else permuted(list(draws), derive(key, 0))
        if not self.rule:
            return [[(self.index, row, 0)] for row in draws]
        if self.is_cut:
            cut = model.cut([(self.index, row) for row in draws], lambda draw: self.cost(draw[1]), self.size)
            return [position.pieces for position in cut]
        groups = (batched if "budget" in self.rule else packed)(draws, self.cost, self.size)
        groups = groups if key is None else model.spread(groups, derive(derive(key, 1), 0))
        return [[(self.index, row, 0) for row in group] for group in groups]

    def count(self, epoch):
        return sum(len(self.groups(pool, None)) for tile in self.pools(epoch) for pool in tile) if self.chosen else 0

    def tape(self, lap, count):
        """Yields the items of a lap, tile after tile."""

        def key_of_lap(lap):
            seed = derive(derive(self.epoch.seed, self.index), lap) if self.index or lap else self.epoch.seed
            return derive(key_of(count, seed, self.epoch.epoch), -7)

        def shuffled(items, key):
            return enumerate(items) if self.in_order else permuted(list(enumerate(items)), derive(key, 0))

        key = key_of_lap(lap)
        keeps_tiles = self.lanes > 1 and not self.is_windowed
        for t, pools in shuffled(self.pools(self.epoch.epoch), key_of_lap(0) if keeps_tiles else key):
            for j, draws in shuffled(pools, derive(key, t + 1)):
                yield from self.groups(draws, None if self.in_order else derive(derive(key, t + 1), j + 1))

    def lap(self, lap, count):
        order, rest = [None] * count, self.tape(lap, count)
        for lane in range(self.lanes):
            places = slice((lane - lap * count) % self.lanes, None, self.lanes)
            order[places] = itertools.islice(rest, len(order[places]))
        return order

    def group(self, draw, count):
        if draw // count not in self.laps:
            self.laps[draw // count] = self.lap(draw // count, count)
        return self.laps[draw // count][draw % count]


class Epoch(model.Epoch):
    """An epoch of pack or max_tokens. Its draws are groups."""

    def __init__(self, request, sources):
        self.request, self.tables, self.blocks = request, [s[0] for s in sources], [s[1] for s in sources]
        self.seed, self.epoch, self.lanes = request["seed"], request["epoch"], model.count_lanes(request, self.blocks)
        self.sources = [Source(self, i, *source) for i, source in enumerate(sources)]
        chosen = sum(len(source.chosen) for source in self.sources)
        self.length = request.get("epoch_length", chosen) if chosen else 0
        self.counts = [source.count(self.epoch) for source in self.sources]
        self.drawn, self.positions, self.shares, self.start = [], [], None, 0
        if chosen:
            self.reweigh([source["weight"] for source in request.get("mix", [{"weight": 1}])], 0)

    def reweigh(self, weights, position):
        per_row = [count / len(s.chosen) if count else 1 for count, s in zip(self.counts, self.sources, strict=True)]
        weights = [weight * groups for weight, groups in zip(weights, per_row, strict=True)]
        shares = [max(1, int(w / added(weights) * 2**32 + 0.5)) if w else 0 for w in weights]
        if shares == self.shares or (self.shares and position == len(self.positions)):
            return
        if self.request.keys() & {"balance", "weights"}:
            end = self.sources[0].count(0) if self.request.get("equal_epochs") else self.counts[0]
        else:
            rows = added(share / sum(shares) / groups for share, groups in zip(shares, per_row, strict=True))
            end = max(1, math.floor(self.length / rows + 0.5))
        self.start, self.shares = position, shares
        del self.drawn[position:], self.positions[position:]
        key = derive(derive(key_of(end, self.seed, self.epoch), -3) if self.request["shuffle"] else 0, position)
        for source, draw in model.mixed(shares, self.lanes or 1, list(self.drawn), end, key):
            self.drawn.append((source, draw))
            self.positions.append(Position(self.sources[source].group(draw, self.counts[source]), 0))


def epoch_of(request, sources):
    return (Epoch if is_tiled(request, sources) else model.Epoch)(request, sources)
