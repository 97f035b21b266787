// Package transform gives a batch's columns the form that a request asks for.
//
// Each stage changes a column's field, so that the schema is known before any row is read, and wraps
// the function that makes its vector. No stage copies values: it says where each is to come from,
// and they move once, when the message is filled.
package transform

import (
	"slices"
	"sync/atomic"

	"github.com/flightsrv/flightsrv/internal/column/vector"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/plan"
	"github.com/flightsrv/flightsrv/internal/plan/order"
	"github.com/flightsrv/flightsrv/protocol"
	"github.com/flightsrv/flightsrv/schema"
)

// Pipeline is the columns that a request serves. It is safe for concurrent use.
type Pipeline struct {
	plan.Output
	Fields     []schema.Field
	Reads      [][]int // for each source, the stored fields that are needed
	Numberings []protocol.Numbering

	served []*column
}

// New checks a request's stages against its sources.
func New(r protocol.Request, sources []*plan.Source, find plan.ClassFinder) (*Pipeline, error) {
	all := storedColumns(sources, r.Mix != nil)
	if r.RowIndex {
		all = append(all, indexColumns(r.Mix != nil)...)
	}
	if r.NGram != nil {
		all.window(r.NGram.Length)
	}
	f := &Pipeline{}
	var err error
	if r.Pack != nil {
		all, err = all.pack(*r.Pack)
	}
	numbered := newClassTracker(all, find)
	for i := 0; i < len(r.Transforms) && err == nil; i++ {
		all, err = all.transform(r.Transforms[i], numbered)
	}
	if err == nil && r.MaxTokens != nil {
		f.Multiple, err = all.multiple(*r.MaxTokens, r.Pad)
	}
	if err == nil {
		all, err = all.pad(r.Pad)
	}
	if err == nil {
		err = f.selectColumns(all, r)
	}
	if err != nil {
		return nil, err
	}
	f.collect(sources)
	f.Numberings = numbered.forColumns(f.served)
	return f, nil
}

// selectColumns serves the columns that are named, and then those that come with them.
func (f *Pipeline) selectColumns(all columns, r protocol.Request) error {
	if f.Names = r.Columns; r.Columns == nil {
		f.Names, f.served = all.names(), slices.Clone(all)
	}
	named, taken := all.byName(), make(map[*column]bool)
	for _, name := range r.Columns {
		c, err := named.find(name, "")
		if err != nil {
			return err
		} else if taken[c] {
			return fault.Invalid.Errorf(`"columns" has %q twice; name it once`, name)
		}
		f.served, taken[c] = append(f.served, c), true
	}
	for _, c := range all {
		if r.Columns != nil && !taken[c] && (c.always || taken[c.owner]) {
			f.served = append(f.served, c)
		}
	}
	if len(f.served) == 0 {
		return fault.Invalid.Errorf(`"transforms" drops every column; keep one`)
	}
	if r.Remainder == protocol.Mask {
		if slices.Contains(f.Names, protocol.ValidColumn) {
			return fault.Invalid.Errorf(`"remainder" "mask" adds the column %q, which the dataset has too; leave it out of "columns"`, protocol.ValidColumn)
		}
		f.served = append(f.served, maskColumn())
	}
	seen := make(map[string]bool)
	for _, c := range f.served {
		switch {
		case c.conflictErr != nil:
			return c.conflictErr
		case c.missingErr != nil && r.Columns == nil:
			return c.missingErr
		case seen[c.Name]:
			return fault.Invalid.Errorf(`two columns would be named %q, as the request adds one; drop or rename the dataset's in "transforms"`, c.Name)
		}
		seen[c.Name] = true
	}
	return nil
}

func (f *Pipeline) collect(sources []*plan.Source) {
	read := make(map[string]bool)
	for _, c := range f.served {
		f.Fields, f.Limits = append(f.Fields, c.Field), append(f.Limits, c.limits...)
		read[c.stored] = true
	}
	f.Reads = make([][]int, len(sources))
	for i, source := range sources {
		for j, field := range source.Fields {
			if read[field.Name] {
				f.Reads[i] = append(f.Reads[i], j)
			}
		}
	}
}

// Batch is the stored rows of one batch.
type Batch struct {
	order.BatchRows
	Stored   [][]*vector.Vector // by source, and then by its field; nil for a source that has none of the rows
	Sources  []int32            // of each stored row, in a mix
	Indexes  []int64            // of each stored row in its dataset, if the request asks for them
	MaxBytes int                // on the bytes of a column

	sourceRuns []run                 // in which the sources give rows
	computed   map[*column]any       // what shared has worked out
	err        atomic.Pointer[error] // met by a Load
}

func (b *Batch) fail(err error) { b.err.CompareAndSwap(nil, &err) }

// Err returns the value that a Load could not convert. What was loaded is then of no use.
func (b *Batch) Err() error {
	if err := b.err.Load(); err != nil {
		return *err
	}
	return nil
}

// Apply returns a vector for each of the Fields.
func (f *Pipeline) Apply(b *Batch) (_ []*vector.Vector, err error) {
	b.err.Store(nil)
	if clear(b.computed); b.computed == nil {
		b.computed = make(map[*column]any)
	}
	b.findSourceRuns()
	vectors := make([]*vector.Vector, len(f.served))
	for i, c := range f.served {
		if vectors[i], err = c.build(b); err != nil {
			return nil, err
		}
	}
	return vectors, nil
}
