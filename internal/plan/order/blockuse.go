package order

import "iter"

// BlockUse says that a lane needs a block from draw From of a lap up to Until. A block may have several uses.
type BlockUse struct {
	Block       int
	From, Until int64
}

// Lanes returns the number of the source's lanes. Draw i of a lap lies in lane i % Lanes.
func (s *Source) Lanes() int64 {
	switch {
	case s.isTiled():
		return s.tiles.lanes
	case !s.hasTape():
		return 1
	case s.shuffle.Lanes > 0:
		return s.shuffle.Lanes
	}
	return lanes1(s.blocks.Blocks, s.shuffle.Window)
}

// BlockUses yields the uses of a lane that end after the lap's draw from, sorted by From.
func (s *Source) BlockUses(lap, lane, from int64) iter.Seq[BlockUse] {
	var uses iter.Seq[BlockUse]
	switch {
	case s.isTiled():
		return s.tiles.uses(lap, lane, from)
	case s.hasTape():
		uses = s.tape(lap).uses(s.blocks.Blocks, lane, from)
	case s.shuffle.Off:
		uses = storedUses(s.blocks.Blocks, from)
	case s.rowGroups != nil:
		uses = s.rowGroupLap(lap).uses(s.blocks.Blocks, from)
	default:
		uses = globalUses(s.blocks.Blocks)
	}
	return func(yield func(BlockUse) bool) {
		for u := range uses {
			if u.Block = s.blocks.storedIndex(u.Block); !yield(u) {
				return
			}
		}
	}
}

func storedUses(blocks *Blocks, from int64) iter.Seq[BlockUse] {
	return func(yield func(BlockUse) bool) {
		for i, _ := blocks.Find(from); i < blocks.Len() && yield(BlockUse{i, blocks.FirstRow(i), blocks.FirstRow(i + 1)}); {
			i++
		}
	}
}

func globalUses(blocks *Blocks) iter.Seq[BlockUse] {
	return func(yield func(BlockUse) bool) {
		for i := 0; i < blocks.Len() && yield(BlockUse{i, 0, blocks.Rows()}); {
			i++
		}
	}
}

// NextDraws returns, for each source, the first of its draws in a lane that a step or a later one uses, and the
// first that only later ones use. If the epoch has no lanes of order 2, any lane gives DrawRange.
func (e *Epoch) NextDraws(step, lane int64) (from, to []int64) {
	if e.Lanes <= 1 {
		return e.DrawRange(step)
	}
	first, end := e.stepStart(step), e.stepStart(step+1)
	p, q := e.Phases[e.phaseAt(first)], e.Phases[e.phaseAt(end-1)]
	return p.Mix.nextInLane(first-p.Start, lane), q.Mix.nextInLane(end-q.Start, lane)
}

// ReadLanes reports for each of a source's lanes whether a shard's replica reads it. end is the source's last
// draw that is served, plus one. The lanes are numbered as those of the first lap.
func (e *Epoch) ReadLanes(source int, shard, end int64) []bool {
	p := e.Phases[0]
	s := p.Mix.Sources[source]
	if e.Lanes > 1 && s.Lanes() == e.Lanes {
		return e.LanesOf(shard)
	}
	reads, sets := make([]bool, s.Lanes()), int64(1)
	if e.Lanes == 0 && len(p.Mix.Sources) == 1 && !p.isGrouped() && end <= s.Len {
		sets = laneSets(e.Shards, s.Lanes())
	}
	for lane := range reads {
		reads[lane] = (e.Start+shard-int64(lane))%sets == 0
	}
	return reads
}
