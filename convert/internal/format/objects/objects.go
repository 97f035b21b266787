// Package objects makes the columns that describe the objects in an image. COCO and YOLO share them.
package objects

import (
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/flightsrv/flightsrv/convert/internal/format"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/source"
	"github.com/flightsrv/flightsrv/protocol"
	"github.com/flightsrv/flightsrv/schema"
)

// Column is the name of the column of objects.
const Column = "objects"

// noID stands for an id that only COCO has, in a YOLO dataset that is converted like one.
const noID = -1

// Image is one row.
type Image struct {
	ID            string // a whole number, unless the Layout has TextIDs
	Width, Height int64  // 0 if not known
	Objects       []Object
	Captions      []string
}

// Object is one thing in an image. Its coordinates are pixels.
type Object struct {
	Box       [4]float64 // x, y, width and height
	Label     int
	Keypoints []float64   // those that are missing at the end are zeros
	Polygons  [][]float64 // x, y, x, y and so on

	// Only COCO has these.
	Category, Crowd int64
	Area            float64
	RLE             string
}

// BoxAround returns the smallest box that holds some polygons, which have at least one point.
func BoxAround(polygons ...[]float64) [4]float64 {
	var xs, ys []float64
	for point := range slices.Chunk(slices.Concat(polygons...), 2) {
		xs, ys = append(xs, point[0]), append(ys, point[1])
	}
	left, top := slices.Min(xs), slices.Min(ys)
	return [4]float64{left, top, slices.Max(xs) - left, slices.Max(ys) - top}
}

// Layout says which of the optional columns and fields a dataset has.
type Layout struct {
	COCO, TextIDs, Captions, NoObjects bool
	Polygons, RLE                      bool
	Keypoints, KeypointSize            int     // how many an object has, and how many numbers each
	Pairs                              [][]int // the keypoints that change places in a flip
	Upright                            bool
}

// Columns turns Images into Arrow.
type Columns struct {
	Layout
	classes  []string // as stored
	own      []string // as in the source
	labels   []int64  // the stored label for each of own, or -1; nil if they are the same
	lacksIDs bool     // the source is not COCO, although the columns are
	schema   *arrow.Schema
}

// NewColumns returns the columns for a source with some classes, which may be nil. If the dataset of the option "like" has
// objects, they decide the numbers of the classes, and the optional fields.
func NewColumns(l Layout, classes []string, like []schema.Field) *Columns {
	c := &Columns{Layout: l, classes: classes, own: classes}
	field := func(name string) *schema.Field {
		_, f := schema.Find(like, Column+"."+name)
		return f
	}
	if label := field("label"); label != nil {
		c.Polygons, c.RLE = field("polygons") != nil, field("rle") != nil
		if c.COCO = field("category_id") != nil; c.COCO && !l.COCO {
			_, id := schema.Find(like, "image_id")
			_, captions := schema.Find(like, "captions")
			c.lacksIDs, c.TextIDs, c.Captions = true, id != nil && id.DType.IsText(), captions != nil
		}
		if points := field("keypoints"); points == nil {
			c.Keypoints = 0
		} else if len(points.Shape) == 3 && (points.Shape[2] == l.KeypointSize || l.Keypoints == 0) {
			c.Keypoints, c.KeypointSize = max(c.Keypoints, points.Shape[1]), points.Shape[2]
		}
		if label.Classes != nil && !slices.Equal(classes, label.Classes) {
			c.classes = label.Classes
			for _, class := range classes {
				c.labels = append(c.labels, int64(slices.Index(label.Classes, class)))
			}
		}
	}
	c.schema = c.newSchema()
	return c
}

func (c *Columns) newSchema() *arrow.Schema {
	whole, number, text := arrow.PrimitiveTypes.Int64, arrow.PrimitiveTypes.Float32, arrow.BinaryTypes.String
	add := func(fields *[]arrow.Field, isWanted bool, name string, element arrow.DataType, lists int) {
		for range lists {
			element = arrow.ListOf(element)
		}
		if isWanted {
			*fields = append(*fields, arrow.Field{Name: name, Type: element})
		}
	}
	var members, columns []arrow.Field
	add(&members, true, "box", number, 2)
	add(&members, true, "label", whole, 1)
	add(&members, c.COCO, "category_id", whole, 1)
	add(&members, c.COCO, "iscrowd", whole, 1)
	add(&members, c.COCO, "area", number, 1)
	add(&members, c.Keypoints > 0, "keypoints", number, 3)
	add(&members, c.Polygons, "polygons", number, 4)
	add(&members, c.RLE, "rle", text, 1)

	add(&columns, true, "width", whole, 0)
	add(&columns, true, "height", whole, 0)
	add(&columns, c.COCO && !c.TextIDs, "image_id", whole, 0)
	add(&columns, c.COCO && c.TextIDs, "image_id", text, 0)
	add(&columns, !c.NoObjects, Column, arrow.StructOf(members...), 0)
	add(&columns, c.Captions, "captions", text, 1)
	return arrow.NewSchema(columns, nil)
}

// Details returns the columns, with a function that reads the Image of a row.
func (c *Columns) Details(read func(row int, files []source.File) (Image, error)) (*format.Details, error) {
	fields, err := schema.FromArrow(c.schema)
	d := &format.Details{Schema: c.schema, Fields: fields, Shapes: make(map[string]schema.Shape), Recipe: fmt.Sprintf("%v %q ", c.Layout, c.own)}
	const varies = schema.Dynamic // even if every image has as many objects as the next
	for path, f := range schema.All(fields) {
		switch f.Name {
		case "box":
			f.Shape, f.Annotation = schema.Shape{varies, 4}, &schema.Annotation{Kind: protocol.BoxAnnotation, Format: protocol.XYWH, Upright: c.Upright}
		case "keypoints":
			f.Shape, f.Annotation = schema.Shape{varies, c.Keypoints, c.KeypointSize}, &schema.Annotation{Kind: protocol.PointAnnotation, Upright: c.Upright, Pairs: c.Pairs}
		case "polygons":
			f.Shape, f.Annotation = schema.Shape{varies, varies, varies, 2}, &schema.Annotation{Kind: protocol.PointAnnotation, Upright: c.Upright}
		case "label":
			f.Classes = c.classes
		}
		if len(f.Shape) > 0 {
			d.Shapes[path.String()] = f.Shape
		}
	}
	d.Read = func(row int, files []source.File) (format.Block, error) {
		image, err := read(row, files)
		if err != nil {
			return format.Block{}, err
		}
		columns, err := c.build(image)
		return format.Block{First: row, Columns: columns}, err
	}
	return d, err
}

func (c *Columns) build(image Image) (_ []arrow.Array, err error) {
	for i := 0; c.labels != nil && i < len(image.Objects); i++ {
		o := &image.Objects[i]
		if c.labels[o.Label] < 0 {
			return nil, fault.Errorf("the dataset given to %s has no class %q; add it there, or leave out this image with %s", fault.Option("like"), c.own[o.Label], fault.Option("exclude"))
		}
		o.Label = int(c.labels[o.Label])
	}
	if i := slices.IndexFunc(image.Objects, func(o Object) bool { return o.Label >= len(c.classes) }); i >= 0 && c.classes != nil {
		return nil, fault.Errorf("the dataset given to %s has no class %d, since it has only %d; add it there, or leave out this image with %s", fault.Option("like"), image.Objects[i].Label, len(c.classes), fault.Option("exclude"))
	}
	if c.lacksIDs {
		image.ID = fmt.Sprint(noID)
		for i, o := range image.Objects {
			image.Objects[i].Category, image.Objects[i].Area = noID, o.Box[2]*o.Box[3]
		}
	}
	row := array.NewRecordBuilder(memory.DefaultAllocator, c.schema)
	for i, b := range row.Fields() {
		switch name := c.schema.Field(i).Name; name {
		case "width":
			b.(*array.Int64Builder).AppendValues([]int64{image.Width}, []bool{image.Width > 0})
		case "height":
			b.(*array.Int64Builder).AppendValues([]int64{image.Height}, []bool{image.Height > 0})
		case "image_id":
			if texts, isText := b.(*array.StringBuilder); isText {
				texts.Append(image.ID)
			} else {
				err = b.AppendValueFromString(image.ID)
			}
		case "captions":
			newList(b).(*array.StringBuilder).AppendValues(image.Captions, nil)
		case Column:
			c.appendObjects(b.(*array.StructBuilder), image.Objects)
		}
	}
	return row.NewRecordBatch().Columns(), err
}

func (c *Columns) appendObjects(all *array.StructBuilder, objects []Object) {
	all.Append(true)
	for i, member := range all.Type().(*arrow.StructType).Fields() {
		b := newList(all.FieldBuilder(i))
		for _, o := range objects {
			switch member.Name {
			case "box":
				appendNumbers(newList(b), o.Box[:])
			case "label":
				b.(*array.Int64Builder).Append(int64(o.Label))
			case "category_id":
				b.(*array.Int64Builder).Append(o.Category)
			case "iscrowd":
				b.(*array.Int64Builder).Append(o.Crowd)
			case "area":
				appendNumbers(b, []float64{o.Area})
			case "keypoints":
				padded := make([]float64, c.Keypoints*c.KeypointSize)
				copy(padded, o.Keypoints)
				appendPoints(newList(b), padded, c.KeypointSize)
			case "polygons":
				polygons := newList(b)
				for _, polygon := range o.Polygons {
					appendPoints(newList(polygons), polygon, 2)
				}
			case "rle":
				b.(*array.StringBuilder).Append(o.RLE)
			}
		}
	}
}

// newList starts a list, and returns the builder of its elements.
func newList(b array.Builder) array.Builder {
	lists := b.(*array.ListBuilder)
	lists.Append(true)
	return lists.ValueBuilder()
}

func appendPoints(b array.Builder, numbers []float64, size int) {
	for point := range slices.Chunk(numbers, size) {
		appendNumbers(newList(b), point)
	}
}

func appendNumbers(b array.Builder, numbers []float64) {
	for _, number := range numbers {
		b.(*array.Float32Builder).Append(float32(number))
	}
}
