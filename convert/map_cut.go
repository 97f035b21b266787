package convert

import (
	"crypto/sha256"
	"encoding/binary"
	"sort"

	"github.com/flightsrv/flightsrv/cache"
	"github.com/flightsrv/flightsrv/convert/internal/cut"
	"github.com/flightsrv/flightsrv/protocol"
	"github.com/flightsrv/flightsrv/schema"
)

// A piece is the unit of sharing a map's work, and of what a crash loses. But each is a file of the result.
const (
	piecesOfPart   = 8  // at least, if it has as many batches
	batchesOfPiece = 16 // at least, where a piece of an earlier map is cut again
	pieceBytes     = 8 << 20
	pieceRows      = 1 << 16

	// Among many parts, those within these limits share pieces, so that a function does not get batches of a few rows.
	sharedPieceBytes = 4 << 20
	sharedPieceRows  = 256
)

// inputGroup is a column group that a function reads from.
type inputGroup struct {
	cache.Group
	columns string  // a hash of those that are read
	starts  []int64 // the first row of each part, and then the end
}

// cut returns the pieces of the map's input. There is at least one.
//
// Where a part is cut depends on nothing but that part, or its neighbours if it is small, and a piece's key on nothing but
// the rows that the function gets. So when a source grows by a file, the pieces away from that file stay the same.
func (m *mapping) cut() (pieces []protocol.Piece) {
	groups := m.inputGroups()
	finest := groups[len(groups)-1] // a map's parts are never larger than those that it read
	for _, s := range finest.spans() {
		first, end, bytes := m.chosen.CountBelow(s.first), m.chosen.CountBelow(s.end), s.bytes
		count := max(ceilDiv(bytes, pieceBytes), ceilDiv(end-first, pieceRows), 1)
		if finest.Mapped { // or each map of a chain would multiply the files
			count = max(count, min(piecesOfPart, (end-first)/m.BatchSize/batchesOfPiece))
		} else if !s.isShared {
			count = max(count, piecesOfPart)
		}
		for rows := ceilDiv(ceilDiv(end-first, count), m.BatchSize) * m.BatchSize; first < end; first += rows {
			pieces = append(pieces, m.newPiece(groups, first, min(rows, end-first)))
		}
	}
	if pieces == nil { // only a call can tell the function's columns
		return []protocol.Piece{m.newPiece(groups, 0, 0)}
	}
	return pieces
}

// span is the rows of a part, or of a run of small ones.
type span struct {
	first, end, bytes int64
	isShared          bool
}

func (g inputGroup) spans() (spans []span) {
	items := make([]cut.Item, len(g.Parts))
	bytes := make([]int64, len(g.Parts)+1) // before each part
	for i, p := range g.Parts {
		bytes[i+1] = bytes[i]
		for _, b := range p.Blocks {
			bytes[i+1] += b.Bytes
		}
		items[i] = cut.Item{Key: cut.Key(p.SHA256), Weight: max(bytes[i+1]-bytes[i], p.Rows*(sharedPieceBytes/sharedPieceRows), 1)}
	}
	limit := int64(sharedPieceBytes)
	if g.Mapped || len(g.Parts) <= fewParts {
		limit = 0
	}
	start := 0
	for _, end := range cut.Runs(items, limit) {
		spans, start = append(spans, span{g.starts[start], g.starts[end], bytes[end] - bytes[start], items[start].Weight <= limit}), end
	}
	return spans
}

func ceilDiv(a, b int64) int64 { return a/b + min(a%b, 1) }

func (m *mapping) inputGroups() (groups []inputGroup) {
	isRead := setOf(m.Columns)
	for i, g := range m.input.Groups {
		if read := m.input.FieldsIn(i, isRead); read != nil || (i == 0 && len(m.Columns) == 0) {
			groups = append(groups, inputGroup{g, hashFields(typesOf(pick(g.Fields, read))), startsOf(g.Parts)})
		}
	}
	return groups
}

func startsOf(parts []cache.Part) []int64 {
	starts := make([]int64, len(parts)+1)
	for i, p := range parts {
		starts[i+1] = starts[i] + p.Rows
	}
	return starts
}

func pick(fields []schema.Field, indexes []int) []schema.Field {
	picked := make([]schema.Field, len(indexes))
	for i, index := range indexes {
		picked[i] = fields[index]
	}
	return picked
}

func (m *mapping) newPiece(groups []inputGroup, first, rows int64) protocol.Piece {
	recipe := []any{"piece", m.Function.Digest, m.BatchSize, m.Columns}
	if m.RowIndex {
		recipe = append(recipe, first)
	}
	for _, g := range groups {
		recipe = append(recipe, g.columns)
		for i := first; i < first+rows; {
			row := m.chosen.At(i)
			part := sort.Search(len(g.Parts), func(p int) bool { return g.starts[p+1] > row })
			end := min(m.chosen.CountBelow(g.starts[part+1]), first+rows)
			recipe, i = append(recipe, g.Parts[part].SHA256, hashRows(m.chosen, i, end, g.starts[part])), end
		}
	}
	return protocol.Piece{Key: string(keyOf(recipe...)), First: first, Rows: rows}
}

// hashRows identifies a range of the chosen rows by their places in a part, which begins at row start.
func hashRows(chosen Selection, first, end, start int64) any {
	if from, last := chosen.At(first), chosen.At(end-1); last-from == end-1-first {
		return [2]int64{from - start, last - start}
	}
	var places []byte
	for i := first; i < end; i++ {
		places = binary.AppendVarint(places, chosen.At(i)-start)
	}
	sum := sha256.Sum256(places)
	return sum[:]
}
