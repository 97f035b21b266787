// Package plan turns a request into an epoch's plan: which stored rows make each batch.
//
// A plan chooses rows, draws from them, groups the draws and deals them to the shards. Requests
// share the results of these stages through a memo.
package plan

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/flightsrv/flightsrv/cache"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/plan/order"
	"github.com/flightsrv/flightsrv/internal/sys/budget"
	"github.com/flightsrv/flightsrv/protocol"
)

const defaultBatchBytes = 1 << 20

// maxPageBytes holds the manifest's pages for the blocks of a default shuffle window.
const maxPageBytes = 16 << 20

// Planner makes the plans of one cache. It is safe for concurrent use, once both functions are set.
type Planner struct {
	ReserveScan func(ctx context.Context, bytes int64) (release func(), err error) // memory to scan a block
	OnDelete    func()                                                             // called if the end of a Use deletes its dataset

	cache    *cache.Cache
	datasets *openDatasets
	pages    *cache.PageCache
	memo     *memo
}

// NewPlanner takes limits in bytes. The memo takes its memory from shared, as it needs it.
func NewPlanner(c *cache.Cache, manifestLimit, memoLimit int64, shared *budget.Memory) *Planner {
	return &Planner{cache: c, datasets: newOpenDatasets(manifestLimit), pages: c.NewPageCache(min(manifestLimit/2, maxPageBytes)), memo: newMemo(memoLimit, shared)}
}

// Plan is the plan of one epoch.
type Plan struct {
	Request   protocol.Request // with ids in place of names, and every default filled in
	Sources   []*Source
	Epoch     *order.Epoch
	StepsVary bool  // other epochs may have another number of steps
	Memory    int64 // the bytes that the plan holds

	planner   *Planner
	holder    *holder
	pools     *lanePools
	output    Output
	start     protocol.Resume
	length    int64 // the number of draws
	lanes     int64 // of order 2, or 0 if the rows come as in order 1
	drawsRows bool  // each epoch has different rows
}

// Output is what a plan needs to know about the columns that are served.
type Output struct {
	Names    []string
	Limits   []LengthLimit
	Multiple int // max_tokens rounds lengths up to a multiple of this

	Alike     []SameLength
	Truncated map[string]int // the length to which pad cuts a stored column's first dimension
}

// OutputFunc checks a request's columns and transforms. It may be called more than once.
type OutputFunc func(protocol.Request, []*Source, ClassFinder) (Output, error)

// Plan plans a request from protocol.ParseRequest. The plan's memory is held until use returns.
func (pl *Planner) Plan(ctx context.Context, r protocol.Request, output OutputFunc, use func(*Plan) error) error {
	var names []string
	for _, s := range r.Sources() {
		names = append(names, s.Dataset)
	}
	datasets, err := pl.openAll(ctx, names)
	if err != nil {
		return err
	}
	return pl.plan(ctx, r, datasets, output, use)
}

// PlanHead plans some columns of a dataset's first rows, one to a batch.
func (pl *Planner) PlanHead(ctx context.Context, id cache.ID, columns []string, rows int64, output OutputFunc, use func(*Plan) error) error {
	d, err := pl.openHead(ctx, id, rows)
	if err != nil {
		return err
	}
	r := protocol.Request{Dataset: string(d.ID), Columns: columns, Shuffle: new(false), BatchSize: 1, Batches: protocol.Batches{Count: &rows}}
	return pl.plan(ctx, r, []*Dataset{d}, output, use)
}

func (pl *Planner) plan(ctx context.Context, r protocol.Request, datasets []*Dataset, output OutputFunc, use func(*Plan) error) (err error) {
	if r.Transforms, err = pl.pinClasses(ctx, r.Transforms); err != nil {
		return err
	}
	h := pl.memo.newHolder()
	defer h.release()
	pools := newLanePools(pl.memo)
	defer pools.release()
	var p *Plan
	err = pools.whilePlanning(ctx, h, func() error {
		p = &Plan{planner: pl, holder: h, pools: pools}
		return p.build(ctx, r, datasets, output)
	})
	if err != nil {
		return err
	}
	p.Memory = h.bytes()
	return use(p)
}

// Choose returns the rows of a request's dataset that pass its filter and its split.
func (pl *Planner) Choose(ctx context.Context, r protocol.Request) (rows order.Rows, _ error) {
	noOutput := func(protocol.Request, []*Source, ClassFinder) (Output, error) { return Output{}, nil }
	r.Order = 1 // which lists the rows
	err := pl.Plan(ctx, r, noOutput, func(p *Plan) error {
		rows = p.Sources[0].chosen
		return nil
	})
	return rows, err
}

// OfSummary plans a whole dataset in stored order. Without a manifest, the plan cannot be streamed.
func OfSummary(s cache.Summary, output OutputFunc) (*Plan, error) {
	d := &Dataset{Dataset: &cache.Dataset{ID: s.ID, Outline: cache.Outline{Rows: s.Rows, Fields: s.Fields}}, RowBytes: s.RowBytes, BaseBytes: s.BaseBytes}
	d.blocks = order.NewBlocks(slices.Values([]order.Block{{Rows: s.Rows, Bytes: s.BaseBytes}}))
	p := &Plan{}
	return p, p.build(context.Background(), protocol.Request{Dataset: string(s.ID), Shuffle: new(false)}, []*Dataset{d}, output)
}

func (p *Plan) build(ctx context.Context, r protocol.Request, datasets []*Dataset, output OutputFunc) (err error) {
	p.Request = r.Pin(idsOf(datasets))
	var rows int64
	keys := stageKeys(r)
	for i, asked := range r.Sources() {
		s := &Source{Dataset: datasets[i], Asked: asked, First: rows}
		if err := s.checkStages(r, keys); err != nil {
			return p.inSource(s, err)
		}
		p.Sources, rows = append(p.Sources, s), rows+s.Rows
	}
	if p.output, err = output(r, p.Sources, p.planner.classFinder(ctx, p.holder, datasets)); err != nil {
		return err
	}
	p.fillDefaults()
	if m := p.Request.MaxTokens; m != nil && longestWithin(m) == 0 {
		return fault.Invalid.Errorf(`%s is %d, and rows are rounded up to a "multiple" of %d, so none fits; raise the budget`, fault.Option("max_tokens.budget"), m.Budget, m.Multiple)
	}
	if err := p.chooseOrder(); err != nil {
		return err
	} else if err := p.setStart(); err != nil {
		return err
	}
	return p.runStages(ctx)
}

// longestWithin returns the longest row that fits a token budget after rounding up.
func longestWithin(m *protocol.MaxTokens) int { return m.Budget / m.Multiple * m.Multiple }

// fillDefaults ignores which columns are served, so that streams of different columns line up.
func (p *Plan) fillDefaults() {
	r := &p.Request
	var bytes, rowBytes int64
	for _, s := range p.Sources {
		bytes, rowBytes = bytes+s.BaseBytes, max(rowBytes, s.meanRowBytes())
	}
	r.Shuffle = cmp.Or(r.Shuffle, new(r.Rows == nil))
	r.ShuffleWindow = cmp.Or(r.ShuffleWindow, order.DefaultWindow(bytes))
	r.Shards = cmp.Or(r.Shards, 1)
	r.Remainder = cmp.Or(r.Remainder, protocol.Repeat)
	r.Batches.Stride = cmp.Or(r.Batches.Stride, 1)
	r.Columns = p.output.Names
	rows := defaultBatchBytes / rowBytes
	if r.NGram != nil {
		r.NGram = new(*r.NGram)
		r.NGram.Stride, rows = cmp.Or(r.NGram.Stride, 1), rows/int64(r.NGram.Length)
	}
	if r.Pack != nil {
		rows = int64(float64(rows) * p.Sources[0].tokens[0].Mean() / float64(r.Pack.Length))
	}
	if r.MaxTokens != nil {
		r.MaxTokens = new(*r.MaxTokens)
		r.MaxTokens.Multiple = p.output.Multiple
	} else {
		r.BatchSize = cmp.Or(r.BatchSize, int(min(max(1, rows), defaultBatchBytes)))
	}
}

// IDs returns the ids of the sources, joined by commas.
func IDs(sources []*Source) string {
	var ids []string
	for _, s := range sources {
		ids = append(ids, string(s.ID))
	}
	return strings.Join(ids, ",")
}

// SourceOf returns the index of a row's source. Rows are numbered across all sources.
func (p *Plan) SourceOf(row int64) int {
	source := 0
	for n := len(p.Sources); n > 1; n -= n / 2 { // a binary search with no branch, as shuffled rows defeat prediction
		source += n / 2 & int((p.Sources[source+n/2].First-1-row)>>63)
	}
	return source
}

// Steps returns the number of batches in each shard's stream.
func (p *Plan) Steps() int64 { return p.Epoch.Count(p.Request.Batches) }

// Step returns the step of a stream's i-th batch.
func (p *Plan) Step(i int64) int64 { return p.Request.Batches.Start + i*p.Request.Batches.Stride }

// Rows returns the number of rows in all shards' streams together.
func (p *Plan) Rows(ctx context.Context) (int64, error) {
	return p.Epoch.Served(ctx, p.Request.Batches)
}

// inSource adds the source's name to an error, if the request is a mix.
func (p *Plan) inSource(s *Source, err error) error {
	if p.Request.Mix == nil {
		return err
	}
	return fmt.Errorf("the mix's dataset %.64q: %w", s.Asked.Dataset, err)
}
