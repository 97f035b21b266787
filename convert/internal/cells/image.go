package cells

import (
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/flightsrv/flightsrv/convert/internal/format/image/picture"
	"github.com/flightsrv/flightsrv/internal/column/fromarrow"
	"github.com/flightsrv/flightsrv/internal/column/vector"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/sys/parallel"
	"github.com/flightsrv/flightsrv/schema"
)

// MayBeImage reports whether f is binary, or Hugging Face's struct of bytes and a path.
func MayBeImage(f *schema.Field) bool {
	isBinary := func(f schema.Field) bool { return f.DType.IsBytes() && !f.DType.IsText() }
	if f.DType != schema.Struct {
		return isBinary(*f)
	}
	return len(f.Fields) == 2 && slices.Contains(schema.Names(f.Fields), "path") &&
		slices.ContainsFunc(f.Fields, func(m schema.Field) bool { return m.Name == "bytes" && isBinary(m) && len(m.Shape) == 0 })
}

// PathOnlyError is the error for a Hugging Face struct that has a path and no bytes. The file is not
// opened, because a source's author could then read any file on the server.
func PathOnlyError(path string) error {
	return fault.Errorf("it has only the path %.200q, and not the file's bytes; give make_converter the Hugging Face dataset itself, with its features, "+
		"or save it with save_to_disk, or leave the column out with %s", path, fault.Option("columns"))
}

// triedImage keeps the pixels from Try until their row is stored, so that they are not decoded twice.
type triedImage struct {
	file   string
	pixels []byte
	shape  []int
	tally  picture.Tally
}

func (d *Decoder) decodeImage(file string) (t triedImage, err error) {
	decoder := d.imageDecoder()
	if d.Tallied {
		decoder.Tally = &t.tally
	}
	t.pixels, t.shape, err = decoder.Decode(file)
	return t, err
}

// Try returns the error that decoding an image gives.
func (d *Decoder) Try(file string) (err error) {
	d.tried, err = d.decodeImage(file)
	d.tried.file = strings.Clone(file) // the batch's memory may be reused
	return err
}

func (d *Decoder) takeImage(file string) (triedImage, error) {
	if d.tried.pixels != nil && d.tried.file == file {
		return d.tried, nil
	}
	return d.decodeImage(file)
}

type images struct {
	want    *schema.Field
	decoder *Decoder
	data    arrow.Array
	paths   arrow.Array // nil unless the cells are structs
	weights []int64     // 0 until known
}

func newImages(a arrow.Array, want *schema.Field, decoder *Decoder) images {
	c := images{want: want, decoder: decoder, data: a, weights: make([]int64, a.Len())}
	if s, ok := a.(*array.Struct); ok {
		c.data, c.paths = member(s, "bytes"), member(s, "path")
	}
	return c
}

func member(s *array.Struct, name string) arrow.Array {
	i, _ := s.DataType().(*arrow.StructType).FieldIdx(name) // the field's type was checked
	return s.Field(i)
}

func (c images) Weight(lo, hi int) (weight int64) {
	for i := lo; i < hi; i++ {
		if c.weights[i] == 0 {
			shape := c.decoder.imageDecoder().Shape(fromarrow.Bytes(c.data)(i)) // AppendTo reports a bad header
			c.weights[i] = 4 + int64(schema.Size(shape)*c.want.DType.Width())
		}
		weight += c.weights[i]
	}
	return weight
}

func (c images) AppendTo(v *vector.Vector, lo, hi int) (err error) {
	for lo < hi && err == nil {
		switch {
		case c.data.IsValid(lo):
			lo, err = c.appendSome(v, lo, hi)
		case c.paths.IsValid(lo) && c.paths.DataType().ID() != arrow.NULL:
			return PathOnlyError(c.paths.ValueStr(lo))
		default:
			v.AppendSlots(false, 1)
			lo++
		}
	}
	return err
}

// appendSome adds the image at lo, and as many of the next ones as the workers and the memory allow.
func (c images) appendSome(v *vector.Vector, lo, hi int) (end int, _ error) {
	const imagesForWorker = 4 // they differ in size
	d, file := c.decoder, fromarrow.Bytes(c.data)
	for end = lo + 1; d.Workers > 1 && end < min(hi, lo+imagesForWorker*d.Workers) && c.data.IsValid(end); end++ {
		release := d.Borrow(d.imageDecoder().Memory(file(end)))
		if release == nil {
			break
		}
		defer release()
	}
	decoded := make([]triedImage, end-lo)
	err := parallel.Ordered(d.Workers, len(decoded), func(i int) error {
		return fault.Invalid.Guard(func() (err error) {
			decoded[i], err = d.takeImage(file(lo + i))
			return err
		})
	})
	dtype := arrow.PrimitiveTypes.Uint8
	if d.imageDecoder().Wide {
		dtype = arrow.PrimitiveTypes.Uint16
	}
	for i := 0; i < len(decoded) && err == nil; i++ {
		t := decoded[i]
		d.Seen.Images.Add(t.tally)
		values := array.NewData(dtype, schema.Size(t.shape), []*memory.Buffer{nil, memory.NewBufferBytes(t.pixels)}, nil, 0, 0)
		err = appendArray(v, c.want, t.shape, array.MakeFromData(values))
	}
	return end, err
}

func appendArray(v *vector.Vector, want *schema.Field, shape []int, values arrow.Array) error {
	if len(shape) > 0 {
		if err := fromarrow.AppendShape(v, shape); err != nil || values.Len() == 0 {
			return err
		}
	}
	return fromarrow.Of(want, values).AppendTo(v.Elements(len(shape)), 0, values.Len())
}

// CheckMasks fails if turning a photo upright would no longer match the mask in its row. The batch starts at firstRow.
func CheckMasks(encodings map[string]Encoding, declared []arrow.Field, columns []arrow.Array, firstRow int64) error {
	var photos, masks []int
	for i, f := range declared {
		if e := encodings[f.Name]; e.Upright && e.Index {
			masks = append(masks, i)
		} else if e.Upright {
			photos = append(photos, i)
		}
	}
	for _, mask := range masks {
		for _, photo := range photos {
			for row := range columns[mask].Len() {
				photoFile, _ := bytesAt(columns[photo], row, "bytes")
				if maskFile, _ := bytesAt(columns[mask], row, "bytes"); picture.Misaligned(photoFile, maskFile) {
					return &vector.RowError{Column: schema.Path{declared[mask].Name}, Row: firstRow + int64(row), Reason: fault.Textf(
						"the mask fits %q only as they are stored, and not once they are turned as their EXIF says; pass %s", declared[photo].Name, fault.Option("exif", false))}
				}
			}
		}
	}
	return nil
}
