package stream

import (
	"cmp"
	"context"
	"fmt"
	"sort"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/flightsrv/flightsrv/cache"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/plan/order"
	"github.com/flightsrv/flightsrv/internal/stream/transform"
	"github.com/flightsrv/flightsrv/internal/ui/display"
	"github.com/flightsrv/flightsrv/protocol"
	"github.com/flightsrv/flightsrv/schema"
)

const defaultBatchBytes = 1 << 20

// Plan is a request, checked against its datasets.
type Plan struct {
	Request protocol.Request // pinned to the ids, with every default spelled out
	Schema  *arrow.Schema

	sources []*source
	form    *transform.Form
	start   protocol.Resume

	// Known once the rows have been looked at.
	epoch     *order.Epoch
	stepsVary bool
	held      int64 // the memory that the plan takes
	maxBody   int   // what a batch may take beside the plan
	maxBatch  int   // the server's own limit, which may be what sets that
}

// Plan checks a request, as parsed by protocol.ParseRequest, and works out its epoch.
func (l *Loader) Plan(ctx context.Context, r protocol.Request) (*Plan, error) {
	held := l.memo.newHolding()
	defer held.release()
	return l.plan(ctx, r, held)
}

// Schema is for a caller that will read no batches, and so needs no room on the disk.
func (l *Loader) Schema(ctx context.Context, r protocol.Request) (*arrow.Schema, error) {
	held := l.memo.newHolding()
	defer held.release()
	p, err := l.planInMemory(ctx, r, held)
	if err != nil {
		return nil, err
	}
	return p.Schema, nil
}

// Listed returns the plan of a whole dataset in stored order, which is good for telling of it, but not for a stream.
func Listed(s cache.Summary) (*Plan, error) {
	d := &dataset{Dataset: &cache.Dataset{ID: s.ID, Manifest: cache.Manifest{Rows: s.Rows, Fields: s.Fields}}, summary: s}
	p, err := newPlan(protocol.Request{Dataset: string(s.ID), Shuffle: new(false)}, []*dataset{d}, nil)
	if err != nil {
		return nil, err
	}
	return p, (&planner{Plan: p}).compose(context.Background())
}

func (l *Loader) plan(ctx context.Context, r protocol.Request, held *holding) (*Plan, error) {
	p, err := l.planInMemory(ctx, r, held)
	if err != nil {
		return nil, err
	}
	return p, l.checkDisk(p)
}

func (l *Loader) planInMemory(ctx context.Context, r protocol.Request, held *holding) (*Plan, error) {
	var datasets []*dataset
	for _, s := range r.Sources() {
		d, err := l.open(ctx, s.Dataset)
		if err != nil {
			return nil, err
		}
		datasets = append(datasets, d)
	}
	var err error
	if r.Transforms, err = l.pinClasses(ctx, r.Transforms); err != nil {
		return nil, err
	}
	var p *Plan
	err = held.attempt(ctx, func(ctx context.Context) (err error) {
		if p, err = newPlan(r, datasets, l.classFinder(ctx, held, datasets)); err != nil {
			return err
		}
		return (&planner{Plan: p, loader: l, held: held}).compose(ctx)
	})
	if err != nil {
		return nil, err
	}
	p.held = held.bytes()
	p.maxBody, p.maxBatch = min(l.bodies.maxBeside(p.held), l.maxBatch), l.maxBatch
	for i, s := range p.sources {
		s.isReadWhole = s.fitsRAM && len(p.form.Reads[i]) == len(s.Fields)
	}
	return p, p.checkSize()
}

// newPlan checks all that the manifests can tell, and settles the schema.
func newPlan(r protocol.Request, datasets []*dataset, find transform.ClassFinder) (_ *Plan, err error) {
	p, keys := &Plan{}, stageKeys(r)
	var ids []string
	var described []transform.Dataset
	var rows int64
	for i, asked := range r.Sources() {
		d := datasets[i]
		s, err := newSource(d, r, keys, asked, rows)
		if err != nil {
			return nil, named(r, asked, err)
		}
		p.sources, ids, rows = append(p.sources, s), append(ids, string(d.ID)), rows+d.Rows
		described = append(described, transform.Dataset{Name: asked.Dataset, Rows: d.Rows, Fields: d.Fields})
	}
	if p.form, err = transform.New(r, described, find); err != nil {
		return nil, err
	}
	p.Request, p.Schema = r.Pin(ids), schema.Wire(strings.Join(ids, ","), p.form.Fields)
	p.spellOutDefaults()
	if m := p.Request.MaxTokens; m != nil && longestWithin(m) == 0 {
		return nil, fault.Invalid.Errorf(`"max_tokens.budget" is %d, and rows are rounded up to a "multiple" of %d, so none fits; raise the budget`, m.Budget, m.Multiple)
	}
	return p, p.begin()
}

// longestWithin returns the longest row that a budget has room for, once that is rounded up.
func longestWithin(m *protocol.MaxTokens) int { return m.Budget / m.Multiple * m.Multiple }

// spellOutDefaults does not look at the chosen columns, so that streams of different columns line up.
func (p *Plan) spellOutDefaults() {
	r := &p.Request
	var bytes, rowBytes int64
	for _, s := range p.sources {
		bytes, rowBytes = bytes+s.summary.RowBytes, max(rowBytes, meanRowBytes(s.summary))
	}
	r.Shuffle = cmp.Or(r.Shuffle, new(r.Rows == nil))
	r.ShuffleWindow = cmp.Or(r.ShuffleWindow, order.DefaultWindow(bytes))
	r.Shards = cmp.Or(r.Shards, 1)
	r.Remainder = cmp.Or(r.Remainder, protocol.Repeat)
	r.Batches.Stride = cmp.Or(r.Batches.Stride, 1)
	r.Columns = p.form.Columns
	rows := defaultBatchBytes / rowBytes
	if r.NGram != nil {
		r.NGram = new(*r.NGram)
		r.NGram.Stride, rows = cmp.Or(r.NGram.Stride, 1), rows/int64(r.NGram.Length)
	}
	if r.Pack != nil {
		rows = int64(float64(rows) * p.sources[0].lengths.Mean() / float64(r.Pack.Length))
	}
	if r.MaxTokens != nil {
		r.MaxTokens = new(*r.MaxTokens)
		r.MaxTokens.Multiple = p.form.Multiple
	} else {
		r.BatchSize = cmp.Or(r.BatchSize, int(min(max(1, rows), defaultBatchBytes)))
	}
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

// sourceOf returns the index of the source that has a row, as the epoch numbers them.
func (p *Plan) sourceOf(row int64) int {
	if len(p.sources) == 1 {
		return 0
	}
	return sort.Search(len(p.sources), func(i int) bool { return p.sources[i].first > row }) - 1
}

func (p *Plan) changesColumns() bool {
	r := &p.Request
	return r.Mix != nil || r.NGram != nil || r.Pack != nil || r.Transforms != nil || r.Pad != nil
}

// sizeKey names the key of the request that sets how large a batch is.
func (p *Plan) sizeKey() string {
	if p.Request.MaxTokens != nil {
		return "the budget of max_tokens"
	}
	return "batch_size"
}

// Steps returns the number of batches in each shard's stream.
func (p *Plan) Steps() int64 { return p.epoch.Count(p.Request.Batches) }

// Rows returns the number of rows in all shards' streams together.
func (p *Plan) Rows() int64 { return p.epoch.Served(p.Request.Batches) }

// Info returns what a FlightInfo tells of the plan.
func (p *Plan) Info() protocol.InfoMetadata {
	info := protocol.InfoMetadata{Steps: p.Steps(), StepsVary: p.stepsVary && !p.Request.EqualEpochs, Numberings: p.form.Numberings}
	if p.changesColumns() {
		info.Columns = schema.Describe(p.form.Fields)
	}
	return info
}

// checkSize refuses a batch before anything is allocated for its rows. The exact size of each
// batch is checked when it is known.
func (p *Plan) checkSize() error {
	served, stored := p.epoch.MostRows()
	bytes := float64(served)*float64(p.form.RowBytes()) + float64(stored)*bytesToPlanRow
	if p.Steps() > 0 && (bytes > float64(p.maxBody) || (p.changesColumns() && scratchBytes(p) > 2*int64(p.maxBody))) {
		return p.tooLarge(served)
	}
	return nil
}

func (p *Plan) tooLarge(rows int64) error {
	flag := "--memory"
	if p.maxBody == p.maxBatch {
		flag = "--max-batch"
	}
	return fault.TooLarge.Errorf("a batch of %d rows needs more than the %s that one may take; lower %s, or raise the server's %s",
		rows, display.Size(int64(p.maxBody)), p.sizeKey(), flag)
}

// named says which source of a mix an error is of.
func named(r protocol.Request, asked protocol.Source, err error) error {
	if r.Mix == nil {
		return err
	}
	return fmt.Errorf("the mix's dataset %.64q: %w", asked.Dataset, err)
}
