package convert

import (
	"crypto/sha256"
	"fmt"
	"reflect"
	"slices"

	"github.com/flightsrv/flightsrv/convert/internal/cut"
	"github.com/flightsrv/flightsrv/convert/internal/format"
	"github.com/flightsrv/flightsrv/schema"
)

// Each part costs a reader about as much as a megabyte of rows, so small tables share parts. Datasets' ids depend on these limits.
const (
	fewParts        = 64      // so many cost little, and a change then touches no other file
	smallTableBytes = 1 << 20 // a larger one has its own parts
	sharedPartBytes = 4 << 20 // of the tables in one part, at most
	minTableBytes   = 2 << 10 // a smaller one counts as this large
)

func (u *unit) isSmallTable() bool {
	return !u.HasSamples && u.Segments == 1 && u.Size < smallTableBytes
}

// shareParts joins runs of small tables into units, if there are many. The types are settled by then, file by file.
func (c *conversion) shareParts(in *input) {
	small := 0
	for i := range c.units {
		if c.units[i].isSmallTable() {
			small++
		}
	}
	if small <= fewParts {
		return
	}
	var joined []unit
	for rest := c.units; len(rest) > 0; {
		n := neighbours(rest)
		items := make([]cut.Item, n)
		for i := range items { // by their bytes, since a table's name is not part of the dataset
			items[i] = cut.Item{Key: cut.Key(in.hashed[rest[i].Files[0]].Digest.String()), Weight: max(rest[i].Size, minTableBytes)}
		}
		start := 0
		for _, end := range cut.Runs(items, sharedPartBytes) {
			joined, start = append(joined, c.join(rest[start:end])), end
		}
		rest = rest[n:]
	}
	c.units = joined
}

// neighbours returns how many of the first units may share parts: at least one.
func neighbours(units []unit) int {
	n := 1
	for units[0].isSmallTable() && n < len(units) && units[n].isSmallTable() && reflect.DeepEqual(units[n].encodings, units[0].encodings) {
		n++
	}
	return n
}

// member is what a joined unit keeps of each of its tables.
type member struct {
	files int
	open  func(locals []string) ([]format.Segment, error)
}

// join returns one unit with the rows of all the tables, which have equal encodings.
func (c *conversion) join(tables []unit) unit {
	joined := tables[0]
	joined.Unit = new(*joined.Unit) // a copy, so that the array of all the tables can be freed
	if len(tables) == 1 {
		return joined
	}
	members, recipe := make([]member, len(tables)), sha256.New()
	joined.Files, joined.Size = nil, 0
	var fields string
	for i, t := range tables {
		if i == 0 || !isSameSlice(t.Fields, tables[i-1].Fields) {
			fields = hashFields(t.Fields)
		}
		fmt.Fprintf(recipe, "%q %s %d\n", t.Recipe, fields, len(t.Files))
		joined.Files, joined.Size, members[i] = append(joined.Files, t.Files...), joined.Size+t.Size, member{len(t.Files), t.Open}
	}
	joined.Recipe = fmt.Sprintf("shared %x", recipe.Sum(nil))
	// Enough for a Parquet reader to decode all the columns side by side.
	whole := format.Segment{Path: joined.Path, Size: joined.Size, Memory: 8*format.BatchBytes + int64(len(schema.Paths(c.read)))*(32<<10)}
	joined.Open = func(locals []string) ([]format.Segment, error) {
		s := whole
		s.Members = func(read func(format.Segment) error) error { return readMembers(members, locals, read) }
		return []format.Segment{s}, nil
	}
	return joined
}

// readMembers opens one table at a time.
func readMembers(members []member, locals []string, read func(format.Segment) error) error {
	for _, m := range members {
		segments, err := m.open(slices.Clip(locals[:m.files]))
		if err != nil {
			return format.FileError{Err: err}
		}
		err = read(segments[0])
		if segments[0].Close != nil {
			segments[0].Close()
		}
		if err != nil {
			return err
		}
		locals = locals[m.files:]
	}
	return nil
}

func isSameSlice[T any](a, b []T) bool { return len(a) == len(b) && (len(a) == 0 || &a[0] == &b[0]) }
