package units

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"slices"
	"sort"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/flightsrv/flightsrv/convert/internal/cut"
	"github.com/flightsrv/flightsrv/convert/internal/format"
	"github.com/flightsrv/flightsrv/convert/internal/format/text"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/source"
	"github.com/flightsrv/flightsrv/internal/sys/parallel"
)

// A changed sample costs its whole group, and each group is a part. So groups are as small as the number of parts allows.
// Datasets' ids depend on these limits.
const (
	minGroupBytes, maxGroupBytes = 512 << 10, 32 << 20
	groupGrowth                  = 4    // each step stores all the samples anew, so there are few
	fullGroups                   = 2048 // a source takes the next step once it would fill more
	groupRows                    = 4096 // at most
)

// groupLimit returns the most bytes that a group of the source's samples may have.
func (b *Builder) groupLimit(sets []sampleRows) int64 {
	var total int64
	for _, set := range sets {
		for _, row := range set.rows {
			total += b.sizeOf(row)
		}
	}
	limit := int64(minGroupBytes)
	for limit < maxGroupBytes && total > limit*fullGroups {
		limit *= groupGrowth
	}
	return limit
}

func (b *Builder) sizeOf(row []int) (bytes int64) {
	for _, i := range row {
		if i != noFile {
			bytes += b.Files[i].Size
		}
	}
	return bytes
}

// cutGroups cuts a set by its rows' paths, so that a change to a file leaves the other groups as they are.
// All the rows of a group get the same columns from their folders.
func (b *Builder) cutGroups(shared *sampleSchema, set sampleRows, limit int64) (groups []*sampleGroup) {
	items := make([]cut.Item, 0, len(set.rows))
	for start := 0; start < len(set.rows); {
		items = items[:0]
		for previous := b.placeOf(set, set.rows[start]); start+len(items) < len(set.rows); {
			row := set.rows[start+len(items)]
			place := b.placeOf(set, row)
			if !b.haveSameKeys(place, previous) {
				break
			}
			items, previous = append(items, cut.Item{Key: cut.Key(pathOf(row, b.Files, set.owner)), Weight: max(b.sizeOf(row), limit/groupRows)}), place
		}
		at := start
		for _, end := range cut.Runs(items, limit) {
			groups, at = append(groups, b.newGroup(shared, set, at, start+end)), start+end
		}
		start = at
	}
	return groups
}

func (b *Builder) haveSameKeys(f, other *source.File) bool {
	return (f.Folder() == other.Folder() && f.Split() == other.Split()) || slices.Equal(b.keysOf(*f), b.keysOf(*other))
}

func (b *Builder) newGroup(shared *sampleSchema, set sampleRows, start, end int) *sampleGroup {
	g := &sampleGroup{sampleSchema: shared, files: b.Files, owner: set.owner, path: b.placeOf(set, set.rows[start]).Path}
	if g.rows = set.rows[start:end]; set.details != nil {
		g.detailRows, g.gaps = set.detailRows[start:end], set.gapsAmong(start, end)
	}
	return g
}

// gapsAmong returns the table's broken rows that belong to a run of the set's rows. Each belongs to the row after it, or else to the last.
func (set sampleRows) gapsAmong(start, end int) format.Gaps {
	all, own := set.details.Gaps.Rows, format.Gaps{Path: set.details.Gaps.Path}
	next := func(g text.Gap) int { return sort.SearchInts(set.detailRows, int(g.Rows)) }
	for _, g := range all[sort.Search(len(all), func(i int) bool { return next(all[i]) >= start }):] {
		if next(g) >= end && end < len(set.rows) {
			break
		}
		g.Rows = int64(next(g) - start)
		own.Rows = append(own.Rows, g)
	}
	return own
}

// unitsOf returns a unit for each group, without its fields.
func unitsOf(ctx context.Context, groups []*sampleGroup) ([]format.Unit, error) {
	units := make([]format.Unit, len(groups))
	return units, parallel.Each(ctx, len(groups), func(_ context.Context, i int) error {
		units[i] = groups[i].unit()
		return nil
	})
}

func (g *sampleGroup) unit() format.Unit {
	u, recipe := format.Unit{Path: g.path, HasSamples: true, Segments: 1, Open: g.open}, sha256.New()
	files, positions := g.ownFiles()
	for _, i := range files {
		u.Size += g.files[i].Size
	}
	for _, row := range g.rows {
		fmt.Fprintf(recipe, "%q %d", pathOf(row, g.files, g.owner), g.labelOf(row))
		for _, i := range row {
			fmt.Fprintf(recipe, " %d", positions[i])
		}
	}
	if g.details != nil {
		g.hashDetails(recipe)
	}
	u.Files, u.Recipe = files, fmt.Sprintf("samples %x", recipe.Sum(nil))
	return u
}

// hashDetails writes all that the group's details depend on. Those from a table count by their values, so
// that a change to the table leaves the groups of its other rows as they are.
func (g *sampleGroup) hashDetails(recipe io.Writer) {
	d := g.details
	if d.Path == "" {
		fmt.Fprintf(recipe, " of the files %q", d.Recipe)
		return
	}
	fmt.Fprintf(recipe, " %q %#v ", d.Schema.Fields(), g.gaps.Rows)
	if fault.Recover(func() error { return g.writeDetails(recipe) }) != nil { // the conversion reports a bad row, with its place
		fmt.Fprintf(recipe, " of the table %q %d", d.Recipe, g.detailRows)
	}
}

// writeDetails writes the group's rows of a table as one batch, wherever the table's blocks end.
func (g *sampleGroup) writeDetails(out io.Writer) error {
	d := g.details
	runs := make([][]arrow.Array, d.Schema.NumFields())
	var block format.Block
	for start, end := 0, 0; start < len(g.detailRows); start = end {
		first := g.detailRows[start]
		if !block.Has(first) {
			var err error
			if block, err = d.Read(first, nil); err != nil {
				return err
			}
		}
		for end = start + 1; end < len(g.detailRows) && g.detailRows[end] == first+end-start && block.Has(g.detailRows[end]); {
			end++
		}
		for i, column := range sliceAll(block.Columns, first-block.First, first-block.First+end-start) {
			runs[i] = append(runs[i], column)
		}
	}
	fields, columns := make([]arrow.Field, len(runs)), make([]arrow.Array, len(runs))
	for i := range runs {
		var err error
		if columns[i], err = array.Concatenate(runs[i], memory.DefaultAllocator); err != nil {
			return err
		}
		fields[i] = arrow.Field{Type: columns[i].DataType(), Nullable: true}
	}
	batch := array.NewRecordBatch(arrow.NewSchema(fields, nil), columns, int64(len(g.detailRows)))
	writer := ipc.NewWriter(out, ipc.WithSchema(batch.Schema()))
	return errors.Join(writer.Write(batch), writer.Close())
}
