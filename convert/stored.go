package convert

import (
	"context"
	"encoding/json"
	"io"
	"iter"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/flightsrv/flightsrv/cache"
	"github.com/flightsrv/flightsrv/convert/internal/format"
	"github.com/flightsrv/flightsrv/internal/column/vector"
	"github.com/flightsrv/flightsrv/internal/part"
	"github.com/flightsrv/flightsrv/internal/part/gather"
	"github.com/flightsrv/flightsrv/internal/wire/flightdata"
	"github.com/flightsrv/flightsrv/schema"
	"github.com/flightsrv/flightsrv/shapeinfer"
)

// typesOf returns stored fields without what their rows have shown: every dimension is dynamic, and nothing is counted.
func typesOf(fields []schema.Field) []schema.Field {
	fields = schema.Clone(fields)
	for _, f := range schema.All(fields) {
		f.Shape = append(schema.Shape{}, slices.Repeat(schema.Shape{schema.Dynamic}, len(f.Shape))...)
		f.MaxShape, f.Lengths, f.Nulls, f.InnerNulls, f.Tensor, f.Storage = nil, nil, 0, 0, false, schema.Lists
	}
	return fields
}

// conversionTo returns the conversion of units to given types, with no options.
func conversionTo(units []unit, fields []schema.Field, shapes map[string]schema.Shape, compression part.Compression) (c *conversion, err error) {
	c = &conversion{units: units, read: fields, fields: fields, shapes: shapes, compression: compression}
	for i := range fields {
		c.outputs = append(c.outputs, outputColumn{members: []int{i}})
	}
	for _, u := range units {
		c.size += u.Size
	}
	c.rules, err = shapeinfer.NewRules(fields, shapes)
	return c, err
}

// storedUnit returns a unit whose source is parts of the cache. It reads all columns and rows, unless they are given.
func (c *Converter) storedUnit(name string, fields []schema.Field, columns []int, parts []cache.Part, rows iter.Seq[int64]) unit {
	if columns == nil {
		columns = allColumns(fields)
	}
	types := typesOf(pick(fields, columns))
	s := format.Segment{Path: name, Schema: schema.Wire("", types)}
	for _, p := range parts {
		s.Size += p.Size
	}
	s.Read = func(ctx context.Context, _ format.Resources, emit format.Emit) error {
		return c.readParts(ctx, fields, columns, parts, rows, func(block []*vector.Vector) error { return emitBlock(s.Schema, types, block, emit) })
	}
	return unit{Unit: &format.Unit{Path: name, Size: s.Size, Segments: 1, Open: func([]string) ([]format.Segment, error) { return []format.Segment{s}, nil }}}
}

// pieceUnit returns a unit that reads a saved piece. It counts as converted if the hash of the piece's types is the given one.
func (c *Converter) pieceUnit(name string, p piece, types string) unit {
	u := c.storedUnit(name, p.Fields, nil, p.parts, nil)
	if hashFields(typesOf(p.Fields)) == types {
		u.saved = &result{Summary: p.Summary, Storages: p.Storages, parts: p.parts, reused: 1}
	}
	return u
}

// findRewritten gives each stored unit what an earlier conversion has saved under its key, if anything.
func findRewritten(ctx context.Context, draft *cache.Draft, units []unit) error {
	keys := make([]cache.Key, len(units))
	for i, u := range units {
		keys[i] = u.key
	}
	saved, err := draft.Pieces(ctx, keys)
	for i, s := range saved {
		if r := (result{parts: s.Parts, reused: 1}); json.Unmarshal(s.Notes, &r) == nil {
			units[i].saved = &r
		}
	}
	return err
}

func allColumns(fields []schema.Field) []int {
	columns := make([]int, len(fields))
	for i := range columns {
		columns[i] = i
	}
	return columns
}

// readParts calls use for each block that has any of the rows, which ascend. Without rows, it reads them all.
// The vectors hold no values, which are loaded on demand.
func (c *Converter) readParts(ctx context.Context, fields []schema.Field, columns []int, parts []cache.Part, rows iter.Seq[int64], use func([]*vector.Vector) error) error {
	if rows == nil {
		rows = func(yield func(int64) bool) {
			for row := range startsOf(parts)[len(parts)] {
				if !yield(row) {
					return
				}
			}
		}
	}
	var needs []part.Need
	for i, f := range fields {
		need := part.NeedNothing
		if slices.Contains(columns, i) {
			need = part.NeedValues
		}
		needs = append(needs, slices.Repeat([]part.Need{need}, len(vector.New(f.Stored()).Paths()))...)
	}
	layout := part.NewLayout(fields)
	next, stop := iter.Pull(rows)
	defer stop()
	row, more := next()
	var start int64
	for _, p := range parts {
		p, err := p.Whole()
		if err != nil {
			return err
		}
		for block, b := range p.Blocks {
			var picks []gather.Pick
			for ; more && row < start+b.Rows; row, more = next() {
				picks = append(picks, gather.Pick{Row: int32(row - start)})
			}
			if start += b.Rows; picks == nil {
				continue
			}
			chunks, err := part.ReadLeaves(layout, p, block, needs, func(offset, length int64) (io.ReadCloser, error) { return c.cache.ReadPart(ctx, p, offset, length) })
			if err != nil {
				return err
			}
			locator := gather.NewLocator(fields, columns, layout)
			vectors, err := locator.Locate(gather.Rows{Blocks: [][]part.Chunk{chunks}, Picks: picks})
			if err == nil {
				err = use(vectors)
			}
			if damage := locator.Err(); damage != nil {
				return damage
			} else if err != nil {
				return err
			}
		}
	}
	return nil
}

// emitBlock hands vectors to a conversion as Arrow arrays, which it knows how to cast.
func emitBlock(wire *arrow.Schema, types []schema.Field, block []*vector.Vector, emit format.Emit) error {
	var message gather.Message
	body := make([]byte, message.Prepare(types, block, math.MaxInt32))
	if err := message.Fill(body); err != nil {
		return err
	}
	reader, err := ipc.NewReaderFromMessageReader(&messageList{
		ipc.NewMessage(memory.NewBufferBytes(flightdata.SchemaHeader(wire)), memory.NewBufferBytes(nil)),
		ipc.NewMessage(memory.NewBufferBytes(message.Header()), memory.NewBufferBytes(body)),
	})
	if err != nil {
		return err
	}
	defer reader.Release()
	batch, err := reader.Read()
	if err != nil {
		return err
	}
	return emit(batch.Columns(), 0)
}

// messageList is an ipc.MessageReader.
type messageList []*ipc.Message

func (*messageList) Retain()  {}
func (*messageList) Release() {}

func (l *messageList) Message() (*ipc.Message, error) {
	if len(*l) == 0 {
		return nil, io.EOF
	}
	first := (*l)[0]
	*l = (*l)[1:]
	return first, nil
}
