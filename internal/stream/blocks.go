package stream

import (
	"context"
	"math/bits"
	"slices"

	"github.com/flightsrv/flightsrv/internal/part"
	"github.com/flightsrv/flightsrv/internal/plan"
	"github.com/flightsrv/flightsrv/internal/stream/blockcache"
)

// A stream keeps nothing for each block of its dataset, which may have millions. Its memory follows its batch and its
// shuffle window.

// blockSet numbers the distinct blocks of some rows. It is a hash table, since a map would be too slow for every row.
type blockSet struct {
	list  []int
	slots []int32 // 1 + an index into list, or 0. A block's search begins at its own number.
}

// newBlockSet takes the number of a group's blocks. Those of a dataset of ordinary size then never collide.
func newBlockSet(blocks int) blockSet {
	return blockSet{slots: make([]int32, 1<<bits.Len(uint(2*min(blocks, 4095))))}
}

func (s *blockSet) slot(block int) *int32 {
	mask := len(s.slots) - 1
	for i := block & mask; ; i = (i + 1) & mask {
		if slot := &s.slots[i]; *slot == 0 || s.list[*slot-1] == block {
			return slot
		}
	}
}

// add returns the block's index in list.
func (s *blockSet) add(block int) int32 {
	if slot := s.slot(block); *slot != 0 {
		return *slot - 1
	}
	if 2*len(s.list) >= len(s.slots) {
		s.slots = make([]int32, 2*len(s.slots))
		for i, old := range s.list {
			*s.slot(old) = int32(i + 1)
		}
	}
	*s.slot(block), s.list = int32(len(s.list)+1), append(s.list, block)
	return int32(len(s.list) - 1)
}

func (s *blockSet) clear() {
	for _, block := range slices.Backward(s.list) { // so that no search loses a block that it has to pass
		*s.slot(block) = 0
	}
	s.list = s.list[:0]
}

// knownBlock is what a stream has found out about a block.
type knownBlock struct {
	part.BlockRef
	copy   *blockcache.Item // nil if the part is mapped directly
	opened bool             // the stream has checked its file before
}

// knownBlocks remembers the blocks that a stream has used lately. Once it has limit new ones, it forgets the older.
type knownBlocks struct {
	newer, older map[int]*knownBlock
	limit        int
}

// blocksToKnow returns the limit that suits a stream: the blocks of two shuffle windows.
func blocksToKnow(p *Prepared, read groupRead) int {
	const least, most = 256, 1 << 15
	if !*p.Request.Shuffle {
		return least
	}
	share := float64(p.Request.ShuffleWindow) / float64(max(p.Sources[read.source].BaseBytes, 1))
	return int(min(least+2*min(share, 1)*float64(read.Blocks.Len()), most))
}

func (k *knownBlocks) get(block int) *knownBlock {
	known := k.newer[block]
	if known == nil {
		if known = k.older[block]; known != nil {
			k.put(block, known)
		}
	}
	return known
}

func (k *knownBlocks) put(block int, known *knownBlock) {
	if k.newer == nil || len(k.newer) >= k.limit {
		k.newer, k.older = make(map[int]*knownBlock), k.newer
	}
	k.newer[block] = known
}

// findBlocks looks up blocks in the manifest, which may have to read its pages.
func (l *Loader) findBlocks(ctx context.Context, g *plan.ColumnGroup, blocks ...int) ([]*knownBlock, error) {
	refs, err := g.Find(ctx, blocks...)
	if err != nil {
		return nil, err
	}
	found := make([]*knownBlock, len(refs))
	for i, ref := range refs {
		if found[i] = (&knownBlock{BlockRef: ref}); l.usesCopies(g) {
			found[i].copy = l.newCopy(g, ref)
		}
	}
	return found, nil
}

// appendKnown is findBlocks, but looks up only those that the stream does not know.
func (r *groupReader) appendKnown(ctx context.Context, all []*knownBlock, blocks []int) ([]*knownBlock, error) {
	var unknown, places []int
	for _, block := range blocks {
		known := r.known.get(block)
		if known == nil {
			unknown, places = append(unknown, block), append(places, len(all))
		}
		all = append(all, known)
	}
	if unknown == nil {
		return all, nil
	}
	found, err := r.loader.findBlocks(ctx, r.ColumnGroup, unknown...)
	if err != nil {
		return nil, err
	}
	for i, known := range found {
		all[places[i]] = known
		r.known.put(unknown[i], known)
	}
	return all, nil
}

// copiesOf returns the copy of each of some blocks.
func (r *groupReader) copiesOf(ctx context.Context, blocks []int) ([]*blockcache.Item, error) {
	found, err := r.appendKnown(ctx, nil, blocks)
	copies := make([]*blockcache.Item, len(found))
	for i, b := range found {
		copies[i] = b.copy
	}
	return copies, err
}

// estimateCopy returns about how many bytes a block's copy takes, without looking the block up.
func (r *groupReader) estimateCopy(block int) int64 {
	overhead := (r.CopyBytes - r.Blocks.Bytes()) / int64(r.Blocks.Len()) // all of a mean block, if the table has no bytes
	return r.Blocks.At(block).Bytes + overhead
}
