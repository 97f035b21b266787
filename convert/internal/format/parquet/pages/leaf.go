package pages

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	pqschema "github.com/apache/arrow-go/v18/parquet/schema"
)

var (
	errLevels     = errors.New("the levels of a page do not fit the column")
	errMoreLevels = errors.New("a page holds more levels than it says")
	errFewerRows  = errors.New("it has fewer rows than the footer says")
	errMoreRows   = errors.New("it has more rows than the footer says")
)

// leaf reads one stored column: its values, and the slots of the lists and structs around them.
type leaf struct {
	pageReader
	index   int     // among the file's leaves
	chunks  []Chunk // after the current one
	depths  []slots // outermost first
	repeats []int   // for each repetition level, the depth at which it starts a slot

	rep, def run // read from the page, and not yet added
	lastDef  int
	pending  int // values that have slots, and are not yet decoded

	convert   converter // nil if the batch is in Arrow's form
	converted values
}

type run struct{ level, n int }

func newLeaf(index int, depths []slots, stored *pqschema.Column, chunks []Chunk) (*leaf, error) {
	for _, chunk := range chunks {
		if chunk.physical != stored.PhysicalType() {
			return nil, fmt.Errorf("column %q is %s, but has pages of %s", stored.Path(), stored.PhysicalType(), chunk.physical)
		}
	}
	own := &depths[len(depths)-1]
	t := storageOf(own.dataType)
	l := &leaf{index: index, chunks: chunks, depths: depths, repeats: []int{0}, convert: converterFor(t, stored.PhysicalType())}
	l.maxRep, l.maxDef, l.batch = int(stored.MaxRepetitionLevel()), int(stored.MaxDefinitionLevel()), valuesFor(t, stored)
	for depth, s := range depths {
		if s.isList {
			l.repeats = append(l.repeats, depth+1)
		}
	}
	if l.convert != nil {
		l.converted.width = t.(arrow.FixedWidthDataType).Bytes()
	}
	own.limit = maxBatchBytes / cmp.Or(l.converted.width, l.batch.width, 4)
	return l, nil
}

// next fills the depths with the next rows, and returns the innermost.
func (l *leaf) next(rows int64) (arrow.ArrayData, error) {
	l.batch.reset()
	for i := range l.depths {
		l.depths[i].reset()
	}
	for rows > 0 {
		if l.chunk.rows <= 0 {
			if len(l.chunks) == 0 {
				return nil, errFewerRows
			}
			l.begin(l.chunks[0])
			l.chunks, l.lastDef = l.chunks[1:], 0
			continue
		}
		n := min(rows, l.chunk.rows)
		if err := l.read(int(n)); err != nil {
			return nil, err
		}
		rows, l.chunk.rows = rows-n, l.chunk.rows-n
		// Otherwise the columns of a damaged file could become misaligned.
		if l.chunk.rows == 0 && (l.levels > 0 || l.chunk.levels > 0) {
			return nil, errMoreRows
		}
	}
	return l.data()
}

// read adds rows of the current chunk. A row ends only where the next one starts, which may be on a later page.
func (l *leaf) read(rows int) (err error) {
	for (rows > 0 || l.maxRep > 0) && err == nil {
		if l.levels == 0 {
			if l.chunk.levels <= 0 {
				break
			}
			l.rep, l.def = run{}, run{}
			if err = l.readPending(); err == nil {
				err = l.nextPage()
			}
			continue
		}
		if l.rep.n == 0 {
			l.rep.level, l.rep.n, err = l.reps.run()
		}
		if l.def.n == 0 && err == nil {
			l.def.level, l.def.n, err = l.defs.run()
		}
		n := min(l.rep.n, l.def.n, l.levels)
		if l.rep.level == 0 {
			n = min(n, rows)
			rows -= n
		}
		if n == 0 {
			break
		}
		err = l.add(l.rep.level, l.def.level, n)
		l.rep.n, l.def.n, l.levels = l.rep.n-n, l.def.n-n, l.levels-n
		if l.levels == 0 && (l.reps.hasExcess(l.rep.n) || l.defs.hasExcess(l.def.n)) {
			return errMoreLevels
		}
	}
	switch {
	case err != nil:
		return err
	case rows > 0:
		return errFewerRows
	}
	return l.readPending()
}

// add appends n equal pairs of levels. Each adds a slot at the depth of rep, and at deeper ones as far as def allows.
func (l *leaf) add(rep, def, n int) error {
	// Only a list that has an element can get another.
	if rep > l.maxRep || def > l.maxDef || min(def, l.lastDef) < l.depths[l.repeats[rep]].slotLevel {
		return errLevels
	}
	l.lastDef = def
	for depth := l.repeats[rep]; ; depth++ {
		s := &l.depths[depth]
		if n > s.limit-s.count {
			return errLargeBatch
		}
		if s.add(def, n); depth == len(l.depths)-1 {
			if def == l.maxDef {
				l.pending += n
			}
			return nil
		} else if !s.isList {
			continue
		}
		inner := &l.depths[depth+1]
		length := 0
		if def >= inner.slotLevel {
			length = 1
		}
		for i := range n {
			s.starts = append(s.starts, int32(inner.count+i*length))
		}
		if length == 0 {
			return nil
		}
	}
}

func (l *leaf) readPending() error {
	n := l.pending
	if l.pending = 0; n == 0 {
		return nil
	}
	return l.decode(n)
}

func (l *leaf) data() (arrow.ArrayData, error) {
	s, v := &l.depths[len(l.depths)-1], &l.batch
	if s.dataType.ID() == arrow.NULL {
		return array.NewNull(s.count).Data(), nil
	}
	if l.convert != nil {
		if err := l.converted.setConverted(v, s.count-s.nulls, l.convert); err != nil {
			return nil, err
		}
		v = &l.converted
	}
	switch err := v.spread(s); {
	case err != nil:
		return nil, err
	case v.width == 0:
		return s.data(nil, arrow.GetBytes(v.offsets), v.data), nil
	case s.dataType.ID() == arrow.BOOL:
		for i, b := range v.data { // in place, since writing stays behind reading
			bitutil.SetBitTo(v.data, i, b != 0)
		}
	}
	return s.data(nil, v.data), nil
}
