// Package transform turns a batch's stored columns into the columns that a request asks for.
//
// Each stage changes a column's field, so the schema is known before any row is read. It also wraps the
// function that builds the column's vector. Values are copied only once, when the message is filled.
package transform

import (
	"errors"
	"slices"
	"sync/atomic"

	"github.com/flightsrv/flightsrv/internal/column/vector"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/plan"
	"github.com/flightsrv/flightsrv/internal/plan/order"
	"github.com/flightsrv/flightsrv/protocol"
	"github.com/flightsrv/flightsrv/schema"
)

// Pipeline builds the columns of a request. It is safe for concurrent use.
type Pipeline struct {
	plan.Output
	Fields     []schema.Field
	Joined     []schema.Field // the columns that concat and jagged make some of the Fields from
	Reads      [][]int        // for each source, the stored fields that are needed
	Numberings []protocol.Numbering

	served []*outputColumn
	inputs map[*outputColumn]outputColumns // of each column that joins others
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
	all.markLabels(r)
	p := &Pipeline{Output: plan.Output{Truncated: make(map[string]int)}, inputs: make(map[*outputColumn]outputColumns)}
	var err error
	if r.Pack != nil {
		all, err = all.pack(*r.Pack)
	}
	classes := newClassTracker(all, find)
	for i := 0; i < len(r.Transforms) && err == nil; i++ {
		all, err = all.transform(r.Transforms[i], classes)
	}
	if err == nil {
		err = p.padAndSelect(all, r)
	}
	if err != nil {
		return nil, err
	}
	p.Numberings = classes.forColumns(p.collect(sources))
	return p, nil
}

func (p *Pipeline) padAndSelect(all outputColumns, r protocol.Request) error {
	all.markLabels(r) // a transform may have given them their name
	paddings, err := all.paddings(r.Pad, &p.Output)
	if err == nil && r.MaxTokens != nil {
		p.Multiple, err = budgetMultiple(*r.MaxTokens, paddings)
	}
	if err != nil {
		return err
	}
	if all, err = p.join(all.pad(paddings), r); err != nil {
		return err
	}
	if err := p.selectColumns(all, r); err != nil {
		return err
	}
	return checkSides(paddings, p.served)
}

// selectColumns serves the named columns, and then the helper columns that come with them.
func (p *Pipeline) selectColumns(all outputColumns, r protocol.Request) error {
	if p.Names = r.Columns; r.Columns == nil {
		unjoined := p.withoutInputs(all)
		p.Names, p.served = unjoined.names(), unjoined
	}
	named, taken := all.byName(), make(map[*outputColumn]bool)
	for _, name := range r.Columns {
		c, err := named.find(name, "columns")
		if err != nil {
			return err
		} else if taken[c] {
			return fault.Invalid.Errorf("%s has %q twice; name it once", fault.Option("columns"), name)
		}
		p.served, taken[c] = append(p.served, c), true
	}
	for _, c := range all {
		if r.Columns != nil && !taken[c] && (c.always || taken[c.owner]) {
			p.served = append(p.served, c)
		}
	}
	if len(p.served) == 0 {
		return fault.Invalid.Errorf(`%s drops every column; keep one`, fault.Option("transforms"))
	}
	if r.RowSeed {
		if slices.Contains(p.Names, protocol.SeedColumn) {
			return fault.Invalid.Errorf("the column %q is added for random transforms, and the dataset has one too; rename it in %s", protocol.SeedColumn, fault.Option("transforms"))
		}
		p.served = append(p.served, seedColumn())
	}
	if r.Remainder == protocol.Mask {
		if slices.Contains(p.Names, protocol.ValidColumn) {
			return fault.Invalid.Errorf("%s adds the column %q, which the dataset has too; leave it out of %s", fault.Option("remainder", "mask"), protocol.ValidColumn, fault.Option("columns"))
		}
		p.served = append(p.served, maskColumn())
	}
	seen := make(map[string]bool)
	for _, c := range p.served {
		switch {
		case c.conflictErr != nil:
			return c.conflictErr
		case c.missingErr != nil && r.Columns == nil:
			return c.missingErr
		case seen[c.Name]:
			return fault.Invalid.Errorf(`two columns would be named %q, as the request adds one; drop or rename the dataset's in %s`, c.Name, fault.Option("transforms"))
		}
		seen[c.Name] = true
	}
	return nil
}

// collect lists what is served and what is read. It returns the served columns, and those that they join.
func (p *Pipeline) collect(sources []*plan.Source) (used outputColumns) {
	for _, c := range p.served {
		p.Fields, used = append(p.Fields, c.Field), append(used, c)
		for _, input := range p.inputs[c] {
			p.Joined, used = append(p.Joined, input.Field), append(used, input)
		}
	}
	read := make(map[string]bool)
	for _, c := range used {
		p.Limits, read[c.stored] = append(p.Limits, c.limits...), true
	}
	p.Reads = make([][]int, len(sources))
	for i, source := range sources {
		for j, field := range source.Fields {
			if read[field.Name] {
				p.Reads[i] = append(p.Reads[i], j)
			}
		}
	}
	return used
}

// Batch is the stored rows of one batch.
type Batch struct {
	order.BatchRows
	Stored   [][]*vector.Vector // by source, and then by its field; nil for a source that has none of the rows
	Merged   bool               // the first of Stored has the rows of all sources, whose columns are of the same types
	Sources  []int32            // of each stored row, in a mix
	Indexes  []int64            // of each stored row in its dataset, if the request asks for them
	Seeds    []int64            // of each served row, if the request asks for them
	MaxBytes int                // of one column

	sourceSlots [][]int32             // where the rows of each source go
	sourceRuns  runs                  // see runsOfSources
	computed    map[*outputColumn]any // the results of oncePerBatch
	err         atomic.Pointer[error] // from a Load
}

func (b *Batch) fail(err error) { b.err.CompareAndSwap(nil, &err) }

// Err returns the first error of loading the vectors' values, which are then invalid.
func (b *Batch) Err() error {
	if err := b.err.Load(); err != nil {
		return *err
	}
	return nil
}

// Apply returns a vector for each of the Fields.
func (p *Pipeline) Apply(b *Batch) (_ []*vector.Vector, err error) {
	b.err.Store(nil)
	if clear(b.computed); b.computed == nil {
		b.computed = make(map[*outputColumn]any)
	}
	if !b.Merged {
		b.findSourceSlots()
	}
	vectors := make([]*vector.Vector, len(p.served))
	for i, c := range p.served {
		if vectors[i], err = c.build(b); err != nil {
			return nil, err
		}
	}
	return vectors, nil
}

// ErrTooLarge means that a column would exceed Batch.MaxBytes.
var ErrTooLarge = errors.New("the batch is too large")

// MinRowBytes returns a lower bound on the memory for a row.
func (p *Pipeline) MinRowBytes() (bytes int64) {
	for i := range p.Fields {
		bytes += minBytes(&p.Fields[i], 0)
	}
	return bytes
}

// minBytes is that bound, capped at 2^40, for a slot that is dim lists deep in a field.
func minBytes(f *schema.Field, dim int) int64 {
	const bytesToLocate = 16 // for a list or a string
	shape, element := f.Shape[dim:], int64(f.DType.Width())
	if dynamic := slices.Index(shape, schema.Dynamic); dynamic >= 0 {
		shape, element = shape[:dynamic], bytesToLocate
	} else if element == 0 {
		element = bytesToLocate
		for i := 0; i < len(f.Fields) && f.DType == schema.Struct; i++ {
			element += minBytes(&f.Fields[i], 0)
		}
	}
	return int64(min(float64(schema.Size(shape))*float64(element), 1<<40))
}
