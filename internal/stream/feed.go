package stream

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/flightsrv/flightsrv/internal/part"
	"github.com/flightsrv/flightsrv/internal/part/gather"
)

// Looking at a file takes longer than copying a row from it. So of a batch's many files, only
// those are looked at that have not just been.
const manyFiles, lookLasts = 8, 20 * time.Millisecond

// feed is a stream's hold on one source.
type feed struct {
	*source
	checked []bool // the files that this stream has looked at, numbered as in held

	// For the batch at hand.
	needed  []int             // the blocks that have its rows
	slots   []int32           // for each of the dataset's blocks, 1 + its index there, or 0
	held    map[int]*openPart // by part; or by block, for copies
	changed []int             // those of held that cannot be trusted
}

func newFeed(s *source) *feed {
	return &feed{source: s, checked: make([]bool, max(len(s.Parts), len(s.copies))), slots: make([]int32, len(s.blocks)), held: make(map[int]*openPart)}
}

func (d *dataset) hasPartOf(err error) bool {
	damage, ok := errors.AsType[*part.Damage](err)
	return ok && slices.ContainsFunc(d.Parts, func(p part.Info) bool { return p.SHA256 == damage.SHA256 })
}

// open adds the needed blocks to rows. Their files are held until release.
func (f *feed) open(l *Loader, rows *gather.Rows) (err error) {
	for _, block := range f.needed {
		file, index, open := f.places[block].part, f.places[block].block, l.openPart
		if f.copies != nil {
			file, index, open = block, 0, l.openCopy
		}
		p := f.held[file]
		if p == nil {
			if p, err = open(f.dataset, file, !f.checked[file]); err != nil {
				return err
			}
			f.held[file], f.checked[file] = p, true
			p.expect(f.isReadWhole)
		}
		chunks, err := p.Chunks(index)
		if err != nil {
			return err
		}
		rows.Blocks = append(rows.Blocks, chunks)
	}
	return nil
}

// release first looks which of the files have changed, since a page that has passed its checksum is
// not checked again. If any has, the batch cannot be trusted: even one that is gone may have been
// written to first.
func (f *feed) release(rows *gather.Rows) (err error) {
	now, maxAge := time.Now(), time.Duration(0)
	if len(f.held) > manyFiles {
		maxAge = lookLasts
	}
	for file, p := range f.held {
		if err = cmp.Or(p.CheckEnd(), err); p.changed(now, maxAge) {
			f.changed = append(f.changed, file)
		}
		p.release()
	}
	clear(f.held)
	clear(rows.Blocks)
	rows.Blocks, rows.Haul = rows.Blocks[:0], nil
	return err
}
