package loader

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/flightsrv/flightsrv/cache"
	"github.com/flightsrv/flightsrv/internal/epoch"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/suggest"
	"github.com/flightsrv/flightsrv/protocol"
	"github.com/flightsrv/flightsrv/schema"
)

const (
	defaultBatchBytes = 1 << 20
	bytesToPlanRow    = 24
)

// Plan is a request, checked against its dataset.
type Plan struct {
	Request protocol.Request // pinned to the id, with every default spelled out
	Schema  *arrow.Schema

	summary  cache.Summary
	fields   []schema.Field // as served
	chosen   []int          // the dataset's fields among them
	schedule epoch.Schedule
	start    protocol.Resume
}

// Plan checks a request, as parsed by protocol.ParseRequest.
func (l *Loader) Plan(ctx context.Context, r protocol.Request) (*Plan, error) {
	_, p, err := l.plan(ctx, r)
	return p, err
}

// Schema is Plan, for a caller that will read no rows, and so needs no room on the disk.
func (l *Loader) Schema(ctx context.Context, r protocol.Request) (*Plan, error) {
	_, p, err := l.planInMemory(ctx, r)
	return p, err
}

func (l *Loader) plan(ctx context.Context, r protocol.Request) (*dataset, *Plan, error) {
	d, p, err := l.planInMemory(ctx, r)
	if err == nil {
		err = l.checkDisk(d, p)
	}
	return d, p, err
}

func (l *Loader) planInMemory(ctx context.Context, r protocol.Request) (*dataset, *Plan, error) {
	d, err := l.open(ctx, r.Dataset)
	if err != nil {
		return nil, nil, err
	}
	p, err := NewPlan(d.summary, r)
	if err != nil {
		return nil, nil, err
	}
	return d, p, l.checkSize(p)
}

// NewPlan checks a request against a dataset's summary, without regard to memory.
func NewPlan(s cache.Summary, r protocol.Request) (*Plan, error) {
	p := &Plan{Request: withDefaults(r, s), summary: s}
	if err := p.chooseColumns(); err != nil {
		return nil, err
	}
	p.Schema = schema.Wire(string(s.ID), p.fields)
	p.start = protocol.Resume{Dataset: string(s.ID), Epoch: r.Epoch, Seed: r.Seed, Order: p.orderName()}
	if r.Resume != nil {
		if err := p.checkResume(*r.Resume, r.Dataset); err != nil {
			return nil, fault.Invalid.Errorf(`"resume" does not fit this request: %w`, err)
		}
		p.start = *r.Resume
	}
	p.schedule = epoch.Schedule{
		Rows: s.Rows, Start: p.start.Position,
		Shards: int64(p.Request.Shards), BatchSize: int64(p.Request.BatchSize), Remainder: p.Request.Remainder,
	}
	return p, nil
}

// withDefaults does not look at the chosen columns, so that streams of different columns line up.
func withDefaults(r protocol.Request, s cache.Summary) protocol.Request {
	r.Dataset = string(s.ID)
	r.Shuffle = cmp.Or(r.Shuffle, new(true))
	r.ShuffleWindow = cmp.Or(r.ShuffleWindow, epoch.DefaultWindow(s.RowBytes))
	r.Shards = cmp.Or(r.Shards, 1)
	r.BatchSize = cmp.Or(r.BatchSize, int(max(1, defaultBatchBytes/meanRowBytes(s))))
	r.Remainder = cmp.Or(r.Remainder, protocol.Repeat)
	r.Batches.Stride = cmp.Or(r.Batches.Stride, 1)
	if r.Columns == nil {
		r.Columns = schema.Names(s.Fields)
	}
	return r
}

// meanRowBytes allows for nulls, which take no room in the cache but do in a batch.
func meanRowBytes(s cache.Summary) int64 {
	var fixed int64
	for _, f := range s.Fields {
		if f.Shape.Static() {
			fixed += int64(schema.Size(f.Shape) * f.DType.Width())
		}
	}
	return max(1, fixed, s.RowBytes/max(s.Rows, 1))
}

func (p *Plan) chooseColumns() error {
	names := schema.Names(p.summary.Fields)
	index := make(map[string]int, len(names))
	for i, name := range names {
		index[name] = i
	}
	taken := make([]bool, len(names))
	for _, name := range p.Request.Columns {
		i, ok := index[name]
		if !ok {
			return fault.Invalid.Errorf("unknown column %.200q; %s", name, suggest.Among(name, "columns", names))
		}
		if taken[i] {
			return fault.Invalid.Errorf(`"columns" has %q twice; name it once`, name)
		}
		taken[i] = true
		p.chosen, p.fields = append(p.chosen, i), append(p.fields, p.summary.Fields[i])
	}
	if p.Request.Remainder == protocol.Mask {
		if slices.Contains(p.Request.Columns, protocol.ValidColumn) {
			return fault.Invalid.Errorf(`"remainder" "mask" adds the column %q, which the dataset has too; leave it out of "columns"`, protocol.ValidColumn)
		}
		p.fields = append(p.fields, schema.Field{Name: protocol.ValidColumn, DType: schema.Bool})
	}
	return nil
}

// The orders that need no parameter, as a resume point names them.
const (
	storedOrder = "stored"
	globalOrder = "global"
)

// orderName is the same for two requests just when, with one seed and epoch, they give one order.
func (p *Plan) orderName() string {
	switch {
	case !*p.Request.Shuffle:
		return storedOrder
	case p.summary.RowBytes <= p.Request.ShuffleWindow:
		return globalOrder
	}
	return fmt.Sprintf("window %d", p.Request.ShuffleWindow)
}

func (p *Plan) order(blocks []epoch.Block) epoch.Order {
	switch r := p.Request; p.start.Order {
	case storedOrder:
		return epoch.Stored
	case globalOrder:
		return epoch.Global(p.summary.Rows, r.Seed, r.Epoch)
	default:
		return epoch.Windowed(blocks, r.ShuffleWindow, r.Seed, r.Epoch)
	}
}

func (p *Plan) visits(blocks []epoch.Block) []epoch.Visit {
	switch r := p.Request; p.start.Order {
	case storedOrder:
		return epoch.StoredVisits(blocks)
	case globalOrder:
		return epoch.GlobalVisits(blocks)
	default:
		return epoch.WindowedVisits(blocks, r.ShuffleWindow, r.Seed, r.Epoch)
	}
}

func (p *Plan) checkResume(r protocol.Resume, asked string) error {
	switch want := p.start; {
	case r.Dataset == "" || r.Order == "" || r.Step < 0 || r.Step > r.Position:
		return fmt.Errorf("it is not the value that a batch carried; pass that on unchanged")
	case r.Dataset != want.Dataset:
		return fmt.Errorf(`it was saved on another dataset than %q now stands for; to go on, ask for "dataset": %.64q`, asked, r.Dataset)
	case r.Epoch != want.Epoch:
		return fmt.Errorf(`it was saved in "epoch" %d, not %d; ask for that epoch, or leave it out`, r.Epoch, want.Epoch)
	case r.Seed != want.Seed:
		return fmt.Errorf(`it was saved with "seed" %d, not %d; ask for that seed, or leave it out`, r.Seed, want.Seed)
	case r.Order != want.Order:
		return fmt.Errorf(`it was saved in the order %.64q, not %q; give "shuffle" and "shuffle_window" as they were`, r.Order, want.Order)
	case r.Position > p.summary.Rows:
		return fmt.Errorf("its position %d is past the epoch's %d rows; pass a batch's value on unchanged", r.Position, p.summary.Rows)
	}
	return nil
}

// Steps returns the number of batches in each shard's stream.
func (p *Plan) Steps() int64 { return p.schedule.Count(p.Request.Batches) }

// Rows returns the number of rows in all shards' streams together.
func (p *Plan) Rows() int64 {
	steps, batches := p.Steps(), p.Request.Batches
	if steps == 0 {
		return 0
	}
	rows := (steps - 1) * p.schedule.Shards * p.schedule.BatchSize // only a last step can be short
	for shard := range p.schedule.Shards {
		n, _ := p.schedule.Size(batches.Start+(steps-1)*batches.Stride, shard)
		rows += n
	}
	return rows
}

// checkSize refuses a batch before anything is allocated for its rows. The exact size of each
// batch is checked when it is known.
func (l *Loader) checkSize(p *Plan) error {
	const bytesToTraceValue = 16
	perRow := int64(bytesToPlanRow)
	for _, f := range schema.All(p.fields) {
		if f.Shape.Static() && f.DType.Width() > 0 {
			perRow += int64(schema.Size(f.Shape) * f.DType.Width())
		} else {
			perRow += bytesToTraceValue
		}
	}
	if rows, _ := p.schedule.Size(0, 0); p.Steps() > 0 && rows > int64(l.bodies.maxBody)/perRow {
		return l.tooLarge(rows)
	}
	return nil
}
