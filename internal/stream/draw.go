package stream

import (
	"context"
	"slices"
	"sync"

	"github.com/flightsrv/flightsrv/internal/part/gather"
)

// drawn is the stored rows of one batch.
type drawn struct {
	rows     []int64   // each numbered within its source
	sources  []int32   // of each row, in a mix
	bySource [][]int64 // the same rows
}

func drawnBytes(p *Prepared) int64 {
	_, rows := p.Epoch.MaxBatchRows()
	return rows * 8 * int64(min(len(p.Sources), 2))
}

// setRows takes rows that are numbered across all sources.
func (d *drawn) setRows(p *Prepared, rows []int64) {
	if d.rows = rows; p.Request.Mix == nil {
		d.bySource = append(d.bySource[:0], rows)
		return
	}
	d.sources, d.bySource = d.sources[:0], slices.Grow(d.bySource[:0], len(p.Sources))[:len(p.Sources)]
	for source, old := range d.bySource {
		d.bySource[source] = old[:0]
	}
	for i, row := range rows {
		source := p.SourceOf(row)
		rows[i] -= p.Sources[source].First
		d.sources, d.bySource[source] = append(d.sources, int32(source)), append(d.bySource[source], rows[i])
	}
}

// draw finds the rows of a step, and gathers the groups whose copies by rows have them. Several scratches of a stream
// may draw at once.
func (work *scratch) draw(ctx context.Context, p *Prepared, step int64) error {
	request := &p.Request
	rows, err := work.cursor.AppendRows(ctx, work.rows[:0], step, int64(request.Shard))
	if err != nil {
		return err
	}
	work.setRows(p, rows)
	work.cursor.Describe(&work.batch.BatchRows)
	if work.batch.Sources, work.batch.Indexes = work.sources, work.rows; request.RowSeed {
		work.batch.Seeds = work.cursor.AppendSeeds(work.batch.Seeds[:0], request.Seed, request.Epoch)
	}
	work.batch.Merged, work.message.Gathered = work.alike && len(work.rows) > 0 && work.gatherMix(nil), 0
	for i := range work.groups {
		g, rows := &work.groups[i], work.bySource[work.groups[i].source]
		g.rows.Records = nil
		if work.batch.Merged {
			g.rows.Records = work.groups[0].transposer
		} else if g.records != nil && len(rows) > 0 && g.records.gather(rows, func(records []byte) {
			g.transpose(gather.RecordRows{Records: [][]byte{records}, Rows: rows})
		}) {
			g.rows.Records = g.transposer
		}
		if g.rows.Records != nil {
			work.message.Gathered = max(work.message.Gathered, g.rows.Records.Columns())
		}
	}
	return nil
}

// areAlike reports whether the readers are those of a mix whose sources all have the same records, and nothing else.
func areAlike(p *Prepared, readers []*groupReader) bool {
	first := readers[0]
	return p.Request.Mix != nil && len(readers) == len(p.Sources) && !slices.ContainsFunc(readers, func(r *groupReader) bool {
		return r.records == nil || !r.records.hasAll || !r.records.layout.Equal(first.records.layout) ||
			!slices.Equal(r.fields, first.fields) || !slices.Equal(r.columns, first.columns)
	})
}

// gatherMix gathers the rows of alike sources in the batch's order, so that no column has to be interleaved. It is given
// the records of the first sources, and holds each other's while it goes on to the next.
func (work *scratch) gatherMix(held [][]byte) (ok bool) {
	source := len(held)
	if source == len(work.groups) {
		work.groups[0].transpose(gather.RecordRows{Records: held, Sources: work.sources, Rows: work.rows})
		return true
	}
	isValid := work.groups[source].records.gather(work.bySource[source], func(records []byte) { ok = work.gatherMix(append(held, records)) })
	return isValid && ok
}

// recordMemory lends the memory that records are gathered into. Streams count it as a part of their scratch.
var recordMemory = sync.Pool{New: func() any { return new([]byte) }}

func (g *groupScratch) transpose(rows gather.RecordRows) {
	if g.transposer == nil {
		g.transposer, g.memory = gather.NewRecords(g.records.layout, g.fields), recordMemory.Get().(*[]byte)
	}
	*g.memory = slices.Grow((*g.memory)[:0], g.transposer.Bytes(len(rows.Rows)))
	g.transposer.Gather(rows, *g.memory)
}

func (work *scratch) returnMemory() {
	for _, g := range work.groups {
		if g.memory != nil {
			recordMemory.Put(g.memory)
		}
	}
}
