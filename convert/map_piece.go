package convert

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/flightsrv/flightsrv/cache"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/protocol"
	"github.com/flightsrv/flightsrv/schema"
)

// piece is a function's output for some rows, or some rows of a source. Its JSON is the notes of a cache.Unit.
type piece struct {
	protocol.Piece `json:"-"`
	result
	Fields []schema.Field       `json:"fields"` // as in its parts, with the shapes of its own rows
	Report protocol.PieceReport `json:"report"`

	// Only a source's piece has these.
	Label   string         `json:"label,omitzero"`
	Source  []schema.Field `json:"source,omitzero"`  // as they were uploaded; nil if its columns are unknown
	Stacked []string       `json:"stacked,omitzero"` // the columns that went into stacks
}

func (p piece) String() string { return fmt.Sprintf("rows %d to %d", p.First, p.First+p.Rows-1) }

// stored returns the columns that its parts hold. If there are none, the parts have a column that does not count.
func (p piece) stored() []string { return without(p.Report.Returned, p.Report.Unchanged) }

// isAligned reports whether it has one row for each row that the function did not fail on.
func (p piece) isAligned() bool {
	rows := p.Rows - int64(len(p.Report.Skipped))
	if p.Report.Returned == nil {
		return rows == 0
	}
	return p.Report.Aligned && (p.stored() == nil || startsOf(p.parts)[len(p.parts)] == rows)
}

func ownerOf(digest string) cache.Key { return keyOf("function", digest) }

// Piece saves a function's output for one piece of a [Converter.Map].
func (c *Converter) Piece(ctx context.Context, report protocol.PieceReport, r array.RecordReader, compression string) error {
	_, conv, err := c.newUpload(ctx, r, Options{Compression: compression})
	if err != nil {
		return err
	}
	p := piece{Report: report}
	if stored := p.stored(); stored != nil && !slices.Equal(stored, schema.Names(conv.fields)) {
		return fault.Invalid.Errorf(`the piece has other columns than its report gives; upload those of "returned" that are not "unchanged", in order`)
	}
	return c.savePiece(ctx, cache.Key(report.Key), ownerOf(report.Digest), p, conv)
}

// ClaimPiece tells whether a piece is the caller's to do. If so, it stays the caller's until release.
func (c *Converter) ClaimPiece(ctx context.Context, claim protocol.Claim) (_ protocol.ClaimState, release func(), _ error) {
	release, err := c.cache.TryClaim(ctx, cache.Key(claim.Key))
	if release == nil {
		return protocol.PieceTaken, nil, err
	}
	// Look only now, since a worker saves its piece before it gives up its claim.
	draft := c.cache.NewDraft(ctx)
	defer draft.Discard()
	_, missing, err := findPieces(ctx, draft, []protocol.Piece{{Key: claim.Key}}, claim.Skip)
	if err != nil || missing == nil {
		release()
		return protocol.PieceDone, nil, err
	}
	return protocol.PieceGranted, release, nil
}

// findPieces returns the saved pieces, unless any is missing. One that skipped rows counts only with skip.
func findPieces(ctx context.Context, draft *cache.Draft, wanted []protocol.Piece, skip bool) (found []piece, missing []protocol.Piece, _ error) {
	keys := make([]cache.Key, len(wanted))
	for i, p := range wanted {
		keys[i] = cache.Key(p.Key)
	}
	units, err := draft.Pieces(ctx, keys)
	for i, u := range units {
		p := piece{Piece: wanted[i]}
		if json.Unmarshal(u.Notes, &p) != nil || u.Owner == "" || (len(p.Report.Skipped) > 0 && !skip) {
			missing = append(missing, wanted[i])
		}
		p.parts = u.Parts
		found = append(found, p)
	}
	return found, missing, err
}

// loadPieces is findPieces, but asks for another version of each piece that does not go with the others.
//
// A piece is made without knowing the others. So it may have left out a column that the function changes
// only elsewhere, or have made a struct of dicts whose keys differ only elsewhere.
func (m *mapping) loadPieces(ctx context.Context, wanted []protocol.Piece) (_ []piece, missing []protocol.Piece, _ error) {
	if m.cache.IsRemote() {
		m.draft.Memo().Share(string(ownerOf(m.Function.Digest)), nil)
	}
	for {
		pieces, missing, err := findPieces(ctx, m.draft, wanted, m.Skip)
		if err != nil || missing != nil {
			return nil, missing, err
		}
		changed, irregular, err := compareColumns(pieces)
		if err != nil {
			return nil, nil, err
		}
		settled := true
		for i, p := range pieces {
			store := among(p.Report.Unchanged, changed)
			asJSON := slices.DeleteFunc(slices.Clone(irregular), func(name string) bool {
				f := p.field(name)
				return f == nil || (len(f.Shape) == 0 && (f.DType == schema.JSON || f.DType == schema.Null))
			})
			if without(store, p.Store) != nil || without(asJSON, p.JSON) != nil {
				next := &wanted[i]
				next.Store, next.JSON = slices.Concat(p.Store, store), slices.Concat(p.JSON, asJSON)
				next.Key, settled = string(keyOf(p.Key, next.Store, next.JSON)), false
			} else if len(store)+len(asJSON) > 0 {
				return nil, nil, fault.Invalid.Errorf(`the piece of %s does not follow its "store" and "json"; correct the client`, p)
			}
		}
		if settled {
			return pieces, nil, nil
		}
	}
}

// field returns nil unless the piece holds the column.
func (p piece) field(name string) *schema.Field {
	if i := slices.IndexFunc(p.Fields, func(f schema.Field) bool { return f.Name == name }); i >= 0 && p.stored() != nil {
		return &p.Fields[i]
	}
	return nil
}

// compareColumns returns the columns that any piece holds, and those of them that only JSON can hold for all.
func compareColumns(pieces []piece) (changed, irregular []string, _ error) {
	type column struct {
		field schema.Field
		from  piece // the last piece that changed its type
	}
	columns := make(map[string]column)
	for _, p := range pieces {
		for _, f := range p.Fields[:len(p.stored())] {
			c, isKnown := columns[f.Name]
			if !isKnown {
				changed, columns[f.Name] = append(changed, f.Name), column{f, p}
				continue
			} else if slices.Contains(irregular, f.Name) {
				continue
			}
			both, err := schema.Unify([]schema.Field{c.field}, []schema.Field{f})
			switch {
			case err == nil && sameKeys(c.field, f):
				if both[0].DType != c.field.DType {
					c.from = p
				}
				columns[f.Name] = column{both[0], c.from}
			case isScalar(c.field) && isScalar(f):
				return nil, nil, fault.Invalid.Errorf("the function returns the column %q as %s for %s, but as %s for %s; return one type", f.Name, c.field.DType, c.from, f.DType, p)
			default:
				irregular = append(irregular, f.Name)
			}
		}
	}
	return changed, irregular, nil
}

func isScalar(f schema.Field) bool {
	return len(f.Shape) == 0 && f.Fields == nil && f.DType != schema.JSON
}

// sameKeys reports whether the structs of two fields that unify have the same members, at every depth.
func sameKeys(a, b schema.Field) bool {
	if a.DType == schema.Null || b.DType == schema.Null {
		return true
	}
	return len(a.Fields) == len(b.Fields) && !slices.ContainsFunc(a.Fields, func(member schema.Field) bool {
		i := slices.Index(schema.Names(b.Fields), member.Name)
		return i < 0 || !sameKeys(member, b.Fields[i])
	})
}

// skippedRows returns them in order, by their indices among the chosen rows.
func skippedRows(pieces []piece) (all []protocol.SkippedRow) {
	for _, p := range pieces {
		for _, s := range p.Report.Skipped {
			all = append(all, protocol.SkippedRow{Row: p.First + s.Row, Error: s.Error})
		}
	}
	return all
}
