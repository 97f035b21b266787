// Package npy reads NumPy's .npy and .npz files, as many rows or as one.
package npy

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

	"github.com/flightsrv/flightsrv/convert/internal/format"
	"github.com/flightsrv/flightsrv/convert/internal/reading"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/source"
	"github.com/flightsrv/flightsrv/internal/source/labels"
	"github.com/flightsrv/flightsrv/internal/source/splits"
	"github.com/flightsrv/flightsrv/internal/storage"
	"github.com/flightsrv/flightsrv/schema"
)

const segmentBytes = 64 << 20

// shardedName splits a stem such as x_003, 003_x or x-00001-of-00008 into a column's name and a shard's number.
var shardedName = regexp.MustCompile(`(?s)^(?:(\d+)(?:[-_.](.*))?|(.*?)[-_.]?(\d+(?:-of-\d+)?))$`)

// Reader returns the reader of .npy files.
func Reader() format.Reader {
	return format.Reader{Survey: survey, Units: group,
		Format:     source.Format{Name: "npy", Kind: source.Array, Version: 2, Column: "data", NamesColumn: true, Extensions: []string{".npy"}, Magics: [][]byte{[]byte("\x93NUMPY")}},
		ReadSample: func(local, _ string, _ *reading.Rules) ([]byte, error) { return os.ReadFile(local) },
	}
}

// ZipReader returns the reader of .npz files.
func ZipReader() format.Reader {
	return format.Reader{Survey: survey, Units: group, ReadSample: readMember, HasMembers: true,
		Format: source.Format{Name: "npz", Kind: source.Array, Version: 2, Column: "data", Extensions: []string{".npz"}}}
}

func isZip(f source.File) bool { return f.Format.Name == "npz" }

// withArrays opens a .npy file as one array of the given name, or a .npz file as those of its arrays that are wanted.
func withArrays(f source.File, name string, r *reading.Rules, fn func([]*storedArray) error) error {
	if !isZip(f) {
		file, err := os.Open(f.Local())
		if err != nil {
			return err
		}
		defer file.Close()
		a, err := newStoredArray(name, io.NewSectionReader(file, 0, f.Size), f.Size)
		if err != nil {
			return err
		}
		a.path = f.Local()
		return fn([]*storedArray{a})
	}
	archive, err := openZip(f.Local())
	if err != nil {
		return err
	}
	defer archive.Close()
	var arrays []*storedArray
	for _, member := range archive.File {
		name := arrayName(member)
		if !r.Keeps(name) {
			continue
		}
		values, err := member.Open()
		var a *storedArray
		if err == nil {
			a, err = newStoredArray(name, values, int64(member.UncompressedSize64))
		}
		if err != nil {
			return fault.Errorf("array %q: %w, or leave it out with %s", name, err, fault.Option("columns"))
		}
		a.isMember = true
		if arrays = append(arrays, a); a.Shape[0] != arrays[0].Shape[0] {
			return fault.Errorf("its array %q has %d rows, but %q has %d; choose arrays of one length with %s, or make each file one row with %s",
				arrays[0].name, arrays[0].Shape[0], name, a.Shape[0], fault.Option("columns"), fault.Option("per_file", true))
		}
	}
	return fn(arrays)
}

func openZip(path string) (*zip.ReadCloser, error) {
	archive, err := zip.OpenReader(path)
	if err != nil {
		return nil, fmt.Errorf("it is damaged, or no .npz file (%w); copy or write it again", err)
	}
	return archive, nil
}

// arrayName drops a member's extension. As in NumPy, the extension is optional.
func arrayName(member *zip.File) string { return strings.TrimSuffix(member.Name, ".npy") }

func schemaOf(arrays []*storedArray) *arrow.Schema {
	var fields []arrow.Field
	for _, a := range arrays {
		fields = append(fields, a.fields()...)
	}
	return arrow.NewSchema(fields, nil)
}

// survey leaves the column of a .npy file without a name, since only its path names it.
func survey(_ context.Context, f source.File, v format.Surveyor) (*format.Survey, error) {
	r, s := v.Rules, &format.Survey{}
	if f.Named || f.Format.IsSample(r.Reading) {
		return surveySample(f)
	}
	return s, withArrays(f, "", r, func(arrays []*storedArray) error {
		if len(arrays) > 0 {
			s.Rows, r = int64(arrays[0].Shape[0]), &reading.Rules{} // withArrays has chosen the columns
		}
		s.Empty = s.Rows == 0 && len(r.Columns) == 0
		return s.SetFields(schemaOf(arrays), r)
	})
}

// group sets the .npy files of one folder and shard side by side. A .npz file is a unit by itself.
func group(files []format.File, r *reading.Rules) (units []format.Unit, _ error) {
	var groups []*arrayGroup
	byShard := make(map[string]*arrayGroup)
	for _, f := range files {
		name, shard, number := parseName(f.File, r, len(files) > 1)
		fields := slices.Clone(f.Fields)
		if len(fields) == 1 && fields[0].Name == "" {
			fields[0].Name = name
		}
		if fields = slices.DeleteFunc(fields, func(c schema.Field) bool { return !isZip(f.File) && !r.Keeps(c.Name) }); len(fields) == 0 {
			continue
		}
		key := fmt.Sprintf("%q %q %q", source.Parent(f.Path), f.Split(), shard)
		g := byShard[key]
		if g == nil || slices.Contains(schema.Names(g.unit.Fields), fields[0].Name) {
			g = &arrayGroup{rules: r, rows: f.Rows, number: number, unit: format.Unit{Path: f.Path, Empty: f.Empty}}
			byShard[key], groups = g, append(groups, g)
		} else if f.Rows != g.rows {
			return nil, fault.Invalid.Errorf("sources %q and %q are columns of one table, but have %d and %d rows; convert them apart, number them if they are shards, as in x-0.npy, or make each file one row with %s",
				g.unit.Path, f.Path, g.rows, f.Rows, fault.Option("per_file", true))
		}
		g.files, g.names = append(g.files, f.File), append(g.names, name)
		g.unit.Files, g.unit.Fields, g.unit.Size = append(g.unit.Files, f.Index), append(g.unit.Fields, fields...), g.unit.Size+f.Size
	}
	if r.PerFile == nil {
		if err := checkFirstAxis(groups); err != nil {
			return nil, err
		}
	}
	for _, g := range groups {
		if g.unit.Open, g.unit.Segments = g.open, 1; !isZip(g.files[0]) {
			g.unit.Segments = int(max(1, min(g.rows, g.unit.Size/segmentBytes)))
		}
		units = append(units, g.unit)
	}
	return units, nil
}

// parseName returns the column and the shard that a file's name stands for. number is -1 unless the shard is a plain number.
func parseName(f source.File, r *reading.Rules, hasOthers bool) (name, shard string, number int) {
	name, number = labels.Stem(f), -1
	if f.Split() != "" && r.Split != "" { // x_train and x_test are one column
		name = cmp.Or(splits.WithoutWord(name), "data")
	}
	parts := shardedName.FindStringSubmatch(name)
	if parts != nil {
		if n, err := strconv.Atoi(parts[1] + parts[4]); err == nil {
			number = n
		}
	}
	switch {
	case isZip(f):
		return name, name, number
	case parts == nil || !hasOthers:
		return name, "", -1
	}
	return cmp.Or(parts[2]+parts[3], "data"), strings.TrimLeft(parts[1]+parts[4], "0") + "#", number
}

// arrayGroup is files whose arrays have the same rows.
type arrayGroup struct {
	unit   format.Unit
	rules  *reading.Rules
	rows   int64
	number int // of its shard, or -1
	files  []source.File
	names  []string
}

// withAllArrays calls fn with the arrays of all the files. It recurses to keep them open: before holds those of the first i files.
func (g *arrayGroup) withAllArrays(locals []string, i int, before []*storedArray, fn func([]*storedArray) error) error {
	if i == len(g.files) {
		return fn(before)
	}
	f := g.files[i]
	f.SetLocal(locals[i])
	return withArrays(f, g.names[i], g.rules, func(arrays []*storedArray) error {
		if len(arrays) == 0 || int64(arrays[0].Shape[0]) != g.rows {
			return storage.ErrChanged
		}
		return g.withAllArrays(locals, i+1, append(before, arrays...), fn)
	})
}

func (g *arrayGroup) open(locals []string) ([]format.Segment, error) {
	segments := make([]format.Segment, g.unit.Segments)
	err := g.withAllArrays(locals, 0, nil, func(arrays []*storedArray) error {
		n := int64(len(segments))
		for i := range n {
			lo, hi := g.rows/n*i, g.rows/n*(i+1)
			if i == n-1 {
				hi = g.rows
			}
			segments[i] = format.Segment{Path: g.unit.Path, Schema: schemaOf(arrays), FirstRow: lo, Size: g.unit.Size / n, Memory: 8 * format.BatchBytes}
			segments[i].Read = func(ctx context.Context, resources format.Resources, emit format.Emit) error {
				return g.withAllArrays(locals, 0, nil, func(arrays []*storedArray) error { return readArrays(ctx, arrays, int(lo), int(hi), resources, emit) })
			}
		}
		return nil
	})
	return segments, source.Error(g.unit.Path, err)
}

func readArrays(ctx context.Context, arrays []*storedArray, lo, hi int, resources format.Resources, emit format.Emit) error {
	rowBytes := 0
	for _, a := range arrays {
		release, err := a.seek(lo, resources)
		if err != nil {
			return err
		}
		defer release()
		rowBytes += a.rowBytes
	}
	for at, step := lo, max(1, 4*format.BatchBytes/rowBytes); at < hi; at += step {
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
