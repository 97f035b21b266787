package transform

import (
	"maps"
	"math"
	"slices"
	"sort"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/flightsrv/flightsrv/internal/column/cast"
	"github.com/flightsrv/flightsrv/internal/column/vector"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/protocol"
	"github.com/flightsrv/flightsrv/schema"
)

// The matrix is written in tiles of rows that stay in the processor's cache, one feature after another.
const (
	tileBytes     = 128 << 10
	minTileRows   = 64
	valuesPerLoad = 512
	bandWidth     = 8 // so many adjacent scalars are written in one pass
)

// concatBuffers hold one load of a feature, or of a band of them.
type concatBuffers struct {
	stored [valuesPerLoad * 8]byte
	floats band
}

// band has an extra cache line in each array, so that they do not compete for the same sets of the cache.
type band [bandWidth][valuesPerLoad + 16]float32

// feature is a field's columns of the matrix.
type feature struct {
	leaf
	first, width int
	convert      toFloats // nil for float32
	storedFill   []byte   // for a null, in the field's own type; nil if there is none
	fill         float32
	scalars      int // the features of width 1 in a row, from this one on
}

// concatColumn returns the column of a protocol.Concat.
func concatColumn(name string, in joinInputs, fills map[string]protocol.Value) (*outputColumn, error) {
	var features []feature
	width, unused := 0, maps.Clone(fills)
	for _, l := range in.leaves {
		f, err := newFeature(l, width, fills)
		if err != nil {
			return nil, err
		}
		features, width = append(features, f), width+f.width
		delete(unused, l.name)
	}
	for i, run := len(features)-1, 0; i >= 0; i-- {
		if run++; features[i].width != 1 {
			run = 0
		}
		features[i].scalars = run
	}
	if len(unused) > 0 {
		return nil, fault.Invalid.Errorf(`%s names %.200q, which is not among the fields that are joined; leave it out`, fault.Option("concat.fill_nulls"), slices.Min(slices.Collect(maps.Keys(unused))))
	} else if width == 0 || width > math.MaxInt32 {
		return nil, fault.Invalid.Errorf("%s would make rows of %d values; join from 1 to %d", fault.Option("concat"), width, math.MaxInt32)
	}
	c := &outputColumn{Field: schema.Field{Name: name, DType: "float32", Shape: schema.Shape{width}}}
	c.refresh()
	buffers := &sync.Pool{New: func() any { return new(concatBuffers) }}
	c.build = func(b *Batch) (*vector.Vector, error) {
		paths, err := in.build(b)
		if err != nil {
			return nil, err
		}
		rows := paths[0][0].Len
		m := &matrix{b, width, make([]featureValues, len(features)), buffers}
		for i, path := range paths {
			if m.features[i], err = features[i].locate(path); err != nil {
				return nil, err
			}
		}
		return shaped(rows, c.Shape, &vector.Vector{Width: 4, Len: rows * width, LoadAt: m.load}), nil
	}
	return c, nil
}

func newFeature(l leaf, first int, fills map[string]protocol.Value) (feature, error) {
	f := feature{leaf: l, first: first, width: schema.Size(l.shape), convert: floatsFrom(l.dtype)}
	if !l.shape.Static() || (f.convert == nil && l.dtype != "float32") {
		return f, fault.Invalid.Errorf(`%s takes numbers of a static shape, but %q is %s; leave it out, or have %s "encode" text or "cast" a time`, fault.Option("concat"), l.name, l.typeName(), fault.Option("transforms"))
	}
	text, given := fills[l.name]
	if !given {
		return f, nil
	}
	// As in the transform of that name, the value is first one of the field's own type.
	stored, fill := make([]byte, l.dtype.Width()), make([]float32, 1)
	parsed, err := cast.Parse(string(text), l.dtype)
	if copy(stored, parsed); f.convert == nil {
		fill[0] = arrow.GetData[float32](stored)[0]
	} else if err == nil {
		err = f.convert(fill, stored)
	}
	if f.storedFill, f.fill = stored, fill[0]; err != nil {
		return f, fault.Invalid.Errorf("%s does not suit %q: %w", fault.Option("concat.fill_nulls"), l.name, err)
	}
	return f, nil
}

// featureValues is a feature in one batch. Its elements are numbered row by row, with the nulls.
type featureValues struct {
	*feature
	values *vector.Vector
	valid  []bool  // of each element; nil if none is null
	before []int32 // if any is, the values before every validStep-th element
}

const validStep = 64

// locate takes the vectors from a column down to the feature's values.
func (f *feature) locate(path []*vector.Vector) (featureValues, error) {
	found, rows := featureValues{feature: f, values: path[len(path)-1]}, path[0].Len
	if found.values.Present() == rows*f.width {
		return found, nil
	}
	if v := found.values; v.LoadSlots != nil && v.Len == rows*f.width && f.storedFill != nil {
		found.values = fillSlots(v, f.storedFill)
		return found, nil
	}
	found.valid = validElements(path, f.shape)
	if f.storedFill == nil {
		return found, fault.Invalid.Errorf(`row %d of the batch: column %q has a null, and %s needs a number for each; give one in %s, or %s`,
			slices.Index(found.valid, false)/f.width, f.name, fault.Option("concat"), fault.Option("concat.fill_nulls"), orFilter)
	}
	found.before = make([]int32, 1, len(found.valid)/validStep+2)
	for some := range slices.Chunk(found.valid, validStep) {
		found.before = append(found.before, found.before[len(found.before)-1]+int32(countTrue(some)))
	}
	return found, nil
}

// validElements spreads the nulls of each vector over the elements under them. Each list has its size in shape.
func validElements(path []*vector.Vector, shape schema.Shape) []bool {
	if len(path) == 1 {
		return path[0].Valid
	}
	valid := make([]bool, path[0].Len*schema.Size(shape))
	for i := range valid {
		valid[i] = true
	}
	for _, v := range path {
		size := schema.Size(shape)
		for at, slot := 0, 0; v.Nulls > 0 && at < len(valid); at += size {
			if valid[at] { // there are no slots under a null
				if !v.Valid[slot] {
					clear(valid[at:][:size])
				}
				slot++
			}
		}
		if v.Kind == vector.List {
			shape = shape[1:]
		}
	}
	return valid
}

func countTrue(flags []bool) (n int) {
	for _, flag := range flags {
		if flag {
			n++
		}
	}
	return n
}

// load fills dst, of up to valuesPerLoad, with the elements from number at on.
func (f *featureValues) load(dst []float32, at int, buffers *concatBuffers) error {
	if f.valid == nil {
		return f.loadValues(dst, at, buffers)
	}
	valid := f.valid[at:][:len(dst)]
	left := countTrue(valid)
	err := f.loadValues(dst[:left], int(f.before[at/validStep])+countTrue(f.valid[at-at%validStep:at]), buffers)
	for i := len(dst) - 1; i >= left; i-- { // moves the values out to their places
		if dst[i] = f.fill; valid[i] {
			left--
			dst[i] = dst[left]
		}
	}
	return err
}

func (f *featureValues) loadValues(dst []float32, at int, buffers *concatBuffers) error {
	switch width := f.values.Width; {
	case len(dst) == 0:
		return nil
	case f.convert == nil:
		f.values.LoadAt(arrow.GetBytes(dst), at*width)
		return nil
	default:
		stored := buffers.stored[:len(dst)*width]
		f.values.LoadAt(stored, at*width)
		return f.convert(dst, stored)
	}
}

// matrix is the features of one batch.
type matrix struct {
	batch    *Batch
	width    int
	features []featureValues
	buffers  *sync.Pool
}

// load is a LoadAt. Its range may begin and end within a row.
func (m *matrix) load(dst []byte, from int) {
	buffers := m.buffers.Get().(*concatBuffers)
	defer m.buffers.Put(buffers)
	tileRows := min(max(tileBytes/4/m.width, minTileRows), valuesPerLoad)
	for out, at := arrow.GetData[float32](dst), from/4; len(out) > 0; {
		row, column := at/m.width, at%m.width
		rows, columns := min(len(out)/m.width, tileRows), m.width
		if column > 0 || rows == 0 {
			rows, columns = 1, min(len(out), m.width-column)
		}
		m.loadTile(out[:rows*columns], row, column, columns, buffers)
		out, at = out[rows*columns:], at+rows*columns
	}
}

// loadTile fills dst with whole rows from row on, or with some columns of that row.
func (m *matrix) loadTile(dst []float32, row, column, columns int, buffers *concatBuffers) {
	rows, end := len(dst)/columns, column+columns
	i := sort.Search(len(m.features), func(i int) bool { return m.features[i].first+m.features[i].width > column })
	for i < len(m.features) && m.features[i].first < end {
		f := &m.features[i]
		lo, hi := max(f.first, column), min(f.first+f.width, end)
		if f.scalars >= bandWidth && lo+bandWidth <= end {
			for j := range bandWidth {
				m.check(i+j, m.features[i+j].load(buffers.floats[j][:rows], row, buffers))
			}
			interleaveBand(dst[lo-column:], &buffers.floats, columns, rows)
			i += bandWidth
			continue
		}
		if lo < hi {
			m.check(i, f.loadRows(dst[lo-column:], columns, rows, row*f.width+lo-f.first, hi-lo, buffers))
		}
		i++
	}
}

func (m *matrix) check(feature int, err error) {
	if err != nil {
		m.batch.fail(fault.Invalid.Errorf("%s joins %q as float32, in which %w", fault.Option("concat"), m.features[feature].name, err))
	}
}

// interleaveBand writes each row's values of a band side by side, and the rows stride apart.
func interleaveBand(dst []float32, from *band, stride, rows int) {
	for i := range from[0][:rows] {
		to := (*[bandWidth]float32)(dst[i*stride:])
		to[0], to[1], to[2], to[3] = from[0][i], from[1][i], from[2][i], from[3][i]
		to[4], to[5], to[6], to[7] = from[4][i], from[5][i], from[6][i], from[7][i]
	}
}

// loadRows writes rows of size elements, from element number at on, stride apart in dst.
func (f *featureValues) loadRows(dst []float32, stride, rows, at, size int, buffers *concatBuffers) error {
	const longRow = 64 // from this size, a load for each row costs less than a second copy
	if size >= longRow {
		for row := range rows {
			for some := range slices.Chunk(dst[row*stride:][:size], valuesPerLoad) {
				if err := f.load(some, at, buffers); err != nil {
					return err
				}
				at += len(some)
			}
		}
		return nil
	}
	for row, step := 0, valuesPerLoad/size; row < rows; row += step {
		floats := buffers.floats[0][:min(step, rows-row)*size]
		if err := f.load(floats, at+row*size, buffers); err != nil {
			return err
		}
		scatter(dst[row*stride:], floats, stride, size)
	}
	return nil
}

// scatter copies rows of size values, so that they lie stride apart.
func scatter(dst, src []float32, stride, size int) {
	if size == 1 {
		for i, x := range src {
			dst[i*stride] = x
		}
		return
	}
	for at := 0; len(src) > 0; at, src = at+stride, src[size:] {
		copy(dst[at:], src[:size])
	}
}
