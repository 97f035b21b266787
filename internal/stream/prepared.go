package stream

import (
	"context"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/flightsrv/flightsrv/cache"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/plan"
	"github.com/flightsrv/flightsrv/internal/stream/transform"
	"github.com/flightsrv/flightsrv/internal/ui/display"
	"github.com/flightsrv/flightsrv/protocol"
	"github.com/flightsrv/flightsrv/schema"
)

// Prepared is a request that is ready to stream: its plan, and the columns that it serves.
type Prepared struct {
	*plan.Plan
	Schema *arrow.Schema

	pipeline     *transform.Pipeline
	reads        []groupRead
	maxBody      int
	limitSetting string // the setting that maxBody comes from
}

// Plan checks and plans a request from protocol.ParseRequest.
func (l *Loader) Plan(ctx context.Context, r protocol.Request) (*Prepared, error) {
	return l.prepare(ctx, r, l.checkDisk)
}

// Schema returns the schema of a request's batches. Unlike Plan, it needs no disk space.
func (l *Loader) Schema(ctx context.Context, r protocol.Request) (*arrow.Schema, error) {
	p, err := l.prepare(ctx, r, func(*Prepared) error { return nil })
	return p.Schema, err
}

// Listed describes a whole dataset in stored order, for a listing. It cannot be streamed.
func Listed(s cache.Summary) (_ *Prepared, err error) {
	p := &Prepared{}
	p.Plan, err = plan.OfSummary(s, p.setColumns)
	return p, err
}

// prepare holds the plan's memory until use returns.
func (l *Loader) prepare(ctx context.Context, r protocol.Request, use func(*Prepared) error) (*Prepared, error) {
	p := &Prepared{}
	return p, l.Planner.Plan(ctx, r, p.setColumns, func(planned *plan.Plan) error {
		if err := l.setPlan(p, planned); err != nil {
			return err
		}
		return use(p)
	})
}

func (l *Loader) setPlan(p *Prepared, planned *plan.Plan) error {
	p.Plan, p.maxBody, p.limitSetting = planned, l.buffers.maxBody(planned.Memory), "memory"
	p.reads = readsOf(p)
	if l.maxBatch <= p.maxBody {
		p.maxBody, p.limitSetting = l.maxBatch, "max_batch"
	}
	return p.checkSize()
}

func (p *Prepared) setColumns(r protocol.Request, sources []*plan.Source, find plan.ClassFinder) (_ plan.Output, err error) {
	if p.pipeline, err = transform.New(r, sources, find); err != nil {
		return plan.Output{}, err
	}
	p.Schema = schema.Wire(plan.IDs(sources), p.pipeline.Fields)
	return p.pipeline.Output, nil
}

// Info returns the metadata of a FlightInfo.
func (p *Prepared) Info() protocol.InfoMetadata {
	info := protocol.InfoMetadata{Steps: p.Steps(), StepsVary: p.StepsVary, Numberings: p.pipeline.Numberings, Sources: p.Draws()}
	if p.changesColumns() {
		info.Columns = schema.Describe(p.pipeline.Fields)
	}
	return info
}

func (p *Prepared) changesColumns() bool {
	r := &p.Request
	return r.Mix != nil || r.NGram != nil || r.Pack != nil || r.Transforms != nil || r.Pad != nil || r.Concat != nil || r.Jagged != nil
}

// checkSize refuses oversized batches before anything is allocated. Exact sizes are checked later.
func (p *Prepared) checkSize() error {
	served, stored := p.Epoch.MaxBatchRows()
	bytes := float64(served)*float64(p.pipeline.MinRowBytes()) + float64(stored)*scratchPerRow
	if p.Steps() > 0 && (bytes > float64(p.maxBody) || (p.changesColumns() && scratchBytes(p) > 2*int64(p.maxBody))) {
		return p.tooLarge(served)
	}
	return nil
}

func (p *Prepared) tooLarge(rows int64) error {
	return fault.TooLarge.Errorf("a batch of %d rows needs more than the %s that one may take; lower %s, or raise the server's %s",
		rows, display.Size(int64(p.maxBody)), p.sizeOption(), fault.Setting(p.limitSetting))
}

func (p *Prepared) sizeOption() fault.Text {
	if p.Request.MaxTokens != nil {
		return fault.Textf("the budget of %s", fault.Option("max_tokens"))
	}
	return fault.Option("batch_size")
}
