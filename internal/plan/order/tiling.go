package order

import (
	"iter"
	"slices"
)

// An epoch that is too large to list is planned one tile at a time. A tile is a set of blocks that does not depend on
// the seed or the epoch. So the number of groups in each is found once, and gives the length of every epoch.

// These constants decide orders, so they must never change.
const (
	tileRows        = 1 << 25   // about the most rows in the tiles of all lanes together
	storedTileBytes = 256 << 20 // of a tile that is not shuffled
	tilesPerLane    = 8         // two lanes may share a tile, so few tiles would be read far more than once
)

// division divides the numbers below n into k parts, whose sizes differ by at most one.
type division struct {
	n, k        int64
	consecutive bool // otherwise each part gets one of every k consecutive numbers
}

func (d division) size(part int64) int64 {
	if d.consecutive {
		return d.at(part+1, 0) - d.at(part, 0)
	} else if whole := d.n / d.k; d.at(part, whole) >= d.n {
		return whole
	}
	return d.n/d.k + 1
}

// at returns a part's i-th number. Each run of k is rotated at random, so that no period in the data lines up with k.
func (d division) at(part, i int64) int64 {
	if d.consecutive {
		return mulAddDiv(part, d.n, 0, d.k) + i
	}
	place := part + below(derive(0, i), d.k)
	return i*d.k + place - d.k&((d.k-1-place)>>63) // modulo k, with no branch
}

// Tiling divides some blocks of a dataset into tiles.
type Tiling struct {
	Rows, Bytes int64 // of those blocks

	blocks *Blocks
	used   Rows // their indexes
	tiles  division
	lanes  int64
}

// NewTiling tiles the blocks whose indexes are in used. groups estimates how many groups all of the dataset's rows
// make, and is negative if they are not grouped.
func NewTiling(blocks *Blocks, used Rows, s Shuffle, groups int64) *Tiling {
	t := &Tiling{Rows: blocks.Rows(), Bytes: blocks.Bytes(), blocks: blocks, used: used, lanes: 1}
	if used.Len < int64(blocks.Len()) {
		t.Rows, t.Bytes = 0, 0
		for i := range used.Len {
			b := blocks.At(int(used.At(i)))
			t.Rows, t.Bytes = t.Rows+b.Rows, t.Bytes+b.Bytes
		}
	}
	if !s.IsSmall {
		t.lanes = max(s.Lanes, 1)
	}
	var byBytes int64
	if s.Off {
		byBytes = ceilDiv(t.Bytes, storedTileBytes)
	} else if s.Window > 0 {
		byBytes = ceilDiv(t.Bytes, max(s.Window/t.lanes, 1))
	}
	if groups >= 0 { // a tile ends with groups that are not full, so it needs many
		byBytes = min(byBytes, mulAddDiv(groups, t.Rows, 0, max(blocks.Rows(), 1))/poolGroups)
	}
	count := max(byBytes, ceilDiv(t.Rows*t.lanes, tileRows), tilesPerLane*(t.lanes-1), 1)
	t.tiles = division{used.Len, min(count, used.Len), s.Off}
	return t
}

// Len returns the number of tiles.
func (t *Tiling) Len() int { return int(t.tiles.k) }

// Blocks yields the indexes of a tile's blocks, in stored order.
func (t *Tiling) Blocks(tile int) iter.Seq[int] {
	return func(yield func(int) bool) {
		for i := range t.tiles.size(int64(tile)) {
			if !yield(int(t.used.At(t.tiles.at(int64(tile), i)))) {
				return
			}
		}
	}
}

// Footprint returns the bytes that the tiling takes.
func (t *Tiling) Footprint() int64 { return t.used.Footprint() }

// tileIndex finds the stored rows of a tile, whose own rows are numbered from 0.
type tileIndex struct {
	blocks *Blocks
	firsts []int64 // the first stored row of each
}

func (t *Tiling) index(tile int) tileIndex {
	var blocks []Block
	var firsts []int64
	for b := range t.Blocks(tile) {
		blocks, firsts = append(blocks, Block{Rows: t.blocks.At(b).Rows}), append(firsts, t.blocks.FirstRow(b))
	}
	return tileIndex{NewBlocks(slices.Values(blocks)), firsts}
}

func (x tileIndex) stored(row uint32) int64 {
	block, first := x.blocks.Find(int64(row))
	return x.firsts[block] + int64(row) - first
}

func (x tileIndex) footprint() int64 { return x.blocks.Footprint() + 8*int64(cap(x.firsts)) }
