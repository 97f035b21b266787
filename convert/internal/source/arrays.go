package source

import (
	"archive/zip"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/flightsrv/flightsrv/convert/internal/reading"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/source/discover"
	"github.com/flightsrv/flightsrv/schema"
)

const arraySegmentBytes = 64 << 20

// shardedName splits a stem such as x_003, 003_x or x-00001-of-00008 into a column's name and a shard's number.
var shardedName = regexp.MustCompile(`(?s)^(?:(\d+)(?:[-_.](.*))?|(.*?)[-_.]?(\d+(?:-of-\d+)?))$`)

// withArrays opens a .npy file as one array of the given name, or a .npz file as those of its arrays that are wanted.
func withArrays(f File, name string, r *reading.Rules, fn func([]*storedArray) error) error {
	file, err := os.Open(f.Local)
	if err != nil {
		return err
	}
	defer file.Close()
	if f.Format == discover.NPY {
		a, err := newStoredArray(name, io.NewSectionReader(file, 0, f.Size), f.Size)
		if err != nil {
			return err
		}
		a.path = f.Local
		return fn([]*storedArray{a})
	}
	archive, err := zip.NewReader(file, f.Size)
	if err != nil {
		return damagedNPZ(err)
	}
	var arrays []*storedArray
	for _, member := range archive.File {
		name := strings.TrimSuffix(member.Name, ".npy")
		if !r.Keeps(name) {
			continue
		}
		values, err := member.Open()
		var a *storedArray
		if err == nil {
			a, err = newStoredArray(name, values, int64(member.UncompressedSize64))
		}
		if err != nil {
			return fmt.Errorf("array %q: %w, or leave it out with --columns", name, err)
		}
		a.isMember = true
		if arrays = append(arrays, a); a.Shape[0] != arrays[0].Shape[0] {
			return fmt.Errorf("its array %q has %d rows, but %q has %d; choose arrays of one length with --columns, or make each file one row with --per-file", arrays[0].name, arrays[0].Shape[0], name, a.Shape[0])
		}
	}
	return fn(arrays)
}

func damagedNPZ(err error) error {
	return fmt.Errorf("it is damaged, or no .npz file (%w); copy or write it again", err)
}

func schemaOf(arrays []*storedArray) *arrow.Schema {
	var fields []arrow.Field
	for _, a := range arrays {
		fields = append(fields, a.fields()...)
	}
	return arrow.NewSchema(fields, nil)
}

// surveyArrays leaves the column of a .npy file without a name, and keeps it, since only its path names it.
func surveyArrays(f File, r *reading.Rules) (*Survey, error) {
	s := &Survey{}
	return s, withArrays(f, "", r, func(arrays []*storedArray) error {
		if len(arrays) > 0 {
			s.Rows = int64(arrays[0].Shape[0])
			r = &reading.Rules{}
		}
		s.Empty = s.Rows == 0 && len(r.Columns) == 0
		return s.setFields(schemaOf(arrays), r)
	})
}

// arrayUnits sets the .npy files of one folder and shard side by side. A .npz file stands alone.
func (p *Planner) arrayUnits(indexes []int) (units []Unit, _ error) {
	var groups []*arrayGroup
	byShard := make(map[string]*arrayGroup)
	for _, i := range indexes {
		f, s := p.Files[i], p.Surveys[i]
		name, shard, number := p.arrayName(f, len(indexes) > 1)
		fields := slices.Clone(s.Fields)
		if len(fields) == 1 && fields[0].Name == "" {
			fields[0].Name = name
		}
		if fields = slices.DeleteFunc(fields, func(c schema.Field) bool { return f.Format == discover.NPY && !p.Rules.Keeps(c.Name) }); len(fields) == 0 {
			continue
		}
		place := fmt.Sprintf("%q %q %q", discover.Parent(f.Path), f.Split, shard)
		g := byShard[place]
		if g == nil || slices.Contains(schema.Names(g.unit.Fields), fields[0].Name) {
			g = &arrayGroup{rules: p.Rules, rows: s.Rows, number: number, unit: Unit{Path: f.Path, isEmpty: s.Empty}}
			byShard[place], groups = g, append(groups, g)
		} else if s.Rows != g.rows {
			return nil, fault.Invalid.Errorf("sources %q and %q are columns of one table, but have %d and %d rows; convert them apart, number them if they are shards, as in x-0.npy, or make each file one row with --per-file",
				g.unit.Path, f.Path, g.rows, s.Rows)
		}
		g.files, g.names = append(g.files, f), append(g.names, name)
		g.unit.Files, g.unit.Fields, g.unit.Size = append(g.unit.Files, i), append(g.unit.Fields, fields...), g.unit.Size+f.Size
	}
	if p.Rules.PerFile == nil {
		if err := checkFirstAxis(groups); err != nil {
			return nil, err
		}
	}
	for _, g := range groups {
		if g.unit.Open, g.unit.Segments = g.open, 1; g.files[0].Format == discover.NPY {
			g.unit.Segments = int(max(1, min(g.rows, g.unit.Size/arraySegmentBytes)))
		}
		units = append(units, g.unit)
	}
	return units, nil
}

// arrayName returns the column that a .npy file's name stands for, and what tells its shard from the
// others. number is -1 unless that is a plain number.
func (p *Planner) arrayName(f File, hasOthers bool) (name, shard string, number int) {
	name, number = f.Stem(), -1
	if f.Split != "" && p.Rules.Split != "" { // x_train and x_test are one column
		name = cmp.Or(discover.WithoutSplitWord(name), "data")
	}
	parts := shardedName.FindStringSubmatch(name)
	if parts != nil {
		if n, err := strconv.Atoi(parts[1] + parts[4]); err == nil {
			number = n
		}
	}
	switch {
	case f.Format == discover.NPZ:
		return name, name, number
	case parts == nil || !hasOthers:
		return name, "", -1
	}
	return cmp.Or(parts[2]+parts[3], "data"), strings.TrimLeft(parts[1]+parts[4], "0") + "#", number
}

// arrayGroup is files whose arrays have the same rows.
type arrayGroup struct {
	unit   Unit
	rules  *reading.Rules
	rows   int64
	number int // of its shard, or -1
	files  []File
	names  []string
}

// with opens the files from the ith on, and adds their arrays to those before.
func (g *arrayGroup) with(locals []string, i int, before []*storedArray, fn func([]*storedArray) error) error {
	if i == len(g.files) {
		return fn(before)
	}
	f := g.files[i]
	f.Local = locals[i]
	return withArrays(f, g.names[i], g.rules, func(arrays []*storedArray) error {
		if len(arrays) == 0 || int64(arrays[0].Shape[0]) != g.rows {
			return discover.ErrChanged
		}
		return g.with(locals, i+1, append(before, arrays...), fn)
	})
}

func (g *arrayGroup) open(locals []string) ([]Segment, error) {
	segments := make([]Segment, g.unit.Segments)
	err := g.with(locals, 0, nil, func(arrays []*storedArray) error {
		n := int64(len(segments))
		for i := range n {
			lo, hi := g.rows/n*i, g.rows/n*(i+1)
			if i == n-1 {
				hi = g.rows
			}
			segments[i] = Segment{Path: g.unit.Path, Schema: schemaOf(arrays), FirstRow: lo, Size: g.unit.Size / n, Memory: 8 * batchBytes}
			segments[i].Read = func(ctx context.Context, room Room, emit Emit) error {
				return g.with(locals, 0, nil, func(arrays []*storedArray) error { return readArrays(ctx, arrays, int(lo), int(hi), room, emit) })
			}
		}
		return nil
	})
	return segments, discover.Blame(g.unit.Path, err)
}

func readArrays(ctx context.Context, arrays []*storedArray, lo, hi int, room Room, emit Emit) error {
	rowBytes := 0
	for _, a := range arrays {
		release, err := a.seek(lo, room)
		if err != nil {
			return err
		}
		defer release()
		rowBytes += a.rowBytes
	}
	for at, step := lo, max(1, 4*batchBytes/rowBytes); at < hi; at += step {
		end := min(at+step, hi)
		var columns []arrow.Array
		for _, a := range arrays {
			more, err := a.read(at, end)
			if err != nil {
				return fmt.Errorf("array %q, from row %d on: %w", a.name, at, err)
			}
			columns = append(columns, more...)
		}
		if err := errors.Join(emit(columns, float64(end-lo)/float64(hi-lo)), ctx.Err()); err != nil {
			return err
		}
	}
	return nil
}
