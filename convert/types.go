package convert

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/flightsrv/flightsrv/convert/internal/cells"
	"github.com/flightsrv/flightsrv/convert/internal/reading"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/ui/suggest"
	"github.com/flightsrv/flightsrv/schema"
)

// setTypes changes a unit's fields to the types that its cells decode to, and then to those that the user has chosen.
func (u *unit) setTypes(r *reading.Rules, shapes map[string]schema.Shape) error {
	u.Fields, u.encodings = schema.Clone(u.Fields), make(map[string]cells.Encoding)
	for path, f := range schema.All(u.Fields) {
		name := path.String()
		e, err := encodingOf(name, f, u.Cells[name], r)
		if err != nil {
			return fmt.Errorf("column %q is %s, %w", name, f.TypeName(), err)
		}
		if e.Kind != cells.Plain {
			_, e.Wide = shapes[name]
			u.encodings[path.Key()] = e
			e.Apply(f)
		} else if e.DType.IsNumber() && f.DType.IsNumber() { // Petastorm writes unsigned integers as signed, since Spark has none
			f.DType = e.DType
		}
		if e.Kind == cells.SparseVector {
			f = &f.Fields[1]
		}
		if _, isNamed := r.Types[name]; f.Fields == nil || isNamed {
			if err := retype(name, f, r.TypeOf(name)); err != nil {
				return err
			}
		}
	}
	return nil
}

// shareTypes saves memory by using another unit's fields and encodings, if they are equal to its own.
func (u *unit) shareTypes(other *unit) {
	if reflect.DeepEqual(u.Fields, other.Fields) && reflect.DeepEqual(u.encodings, other.encodings) {
		u.Fields, u.encodings = other.Fields, other.encodings
	}
}

// encodingOf returns the encoding of a field's cells, given the one that the source states, if any.
func encodingOf(name string, f *schema.Field, stated cells.Encoding, r *reading.Rules) (cells.Encoding, error) {
	e, sparse := stated, slices.Contains(r.Sparse, name)
	mode, decode := modeOf(name, r)
	switch {
	case f.DType == schema.Null, sparse && f.IndexBase != nil:
		return cells.Encoding{}, nil
	case sparse && (!cells.IsVector(f) || len(f.Shape) > 0):
		return e, fault.Errorf("and %s takes only a Spark vector", fault.Option("sparse"))
	case sparse:
		return cells.Encoding{Kind: cells.SparseVector, DType: schema.Float64}, nil
	case cells.IsVector(f):
		return cells.Encoding{Kind: cells.Vector, DType: schema.Float64, Shape: schema.Shape{schema.Dynamic}}, nil
	case (decode || e.Kind != cells.Plain) && !cells.MayBeImage(f), e.Kind == cells.NumPy && f.Fields != nil:
		return e, fmt.Errorf("and only binary values can be decoded")
	case decode:
		return decodeEncoding(name, mode, e, r)
	}
	return e, nil
}

func retype(name string, f *schema.Field, to schema.DType) error {
	if to == "" || to == f.ServedDType() || (to == reading.Base64 && (f.DType == schema.Binary || len(f.Shape) > 0)) {
		return nil
	}
	// A unit of time that is given without a zone keeps the column's.
	if was, ok := f.DType.Arrow().(*arrow.TimestampType); ok {
		if wanted, ok := to.Arrow().(*arrow.TimestampType); ok && wanted.TimeZone == "" {
			to, _ = schema.DTypeOf(&arrow.TimestampType{Unit: wanted.Unit, TimeZone: was.TimeZone})
		}
	}
	if to == reading.Base64 || !schema.Converts(f.DType, to) {
		return fault.Errorf("column %q is %s, which cannot become %s; give %s another type", name, f.DType, to, fault.Option("types"))
	}
	f.SetDType(to)
	return nil
}

// checkColumnNames fails if an option names a column that is not there.
func checkColumnNames(r *reading.Rules, fields []schema.Field) error {
	paths := schema.Paths(fields)
	check := func(option string, patterns []reading.Pattern, known []string) error {
		for _, p := range patterns {
			if !slices.ContainsFunc(known, p.Matches) {
				return fault.Errorf("there is no column %q for %s; %s", p.Text, fault.Option(option), suggest.Among(p.Text, "columns", known))
			}
		}
		return nil
	}
	err := cmp.Or(
		check("types", reading.Patterns(slices.Sorted(maps.Keys(r.Types))), slices.Concat(paths, slices.Sorted(maps.Keys(r.Stack)))),
		checkDecode(r, paths))
	for _, name := range r.Sparse { // this option takes no wildcards
		err = cmp.Or(err, check("sparse", []reading.Pattern{{Text: name}}, paths))
	}
	for _, name := range slices.Sorted(maps.Keys(r.Stack)) {
		err = cmp.Or(err, check("stack", reading.Patterns(r.Stack[name]), schema.Names(fields)))
	}
	for _, p := range reading.Patterns(r.Columns) { // in a .npz file, a structured array x gives the columns x.a, x.b and so on
		if !slices.ContainsFunc(paths, func(path string) bool { return strings.HasPrefix(path, p.Text+".") }) {
			err = cmp.Or(err, check("columns", []reading.Pattern{p}, schema.Names(fields)))
		}
	}
	return err
}

// The modes of "decode".
const (
	rgbMode   = "rgb"
	indexMode = "index"
)

// splitMode parses COLUMN or COLUMN=MODE. Only a known mode counts as one, since a column's name may hold "=".
func splitMode(entry string) (column, mode string) {
	for _, mode := range []string{rgbMode, indexMode} {
		if column, found := strings.CutSuffix(entry, "="+mode); found {
			return column, mode
		}
	}
	return entry, ""
}

// modeOf reports whether "decode" names a column, and in which mode, if any.
func modeOf(name string, r *reading.Rules) (mode string, isDecoded bool) {
	for _, entry := range r.Decode {
		if column, mode := splitMode(entry); column == name {
			return mode, true
		}
	}
	return "", false
}

// checkDecode fails unless "decode" names known columns, each in one mode.
func checkDecode(r *reading.Rules, paths []string) error {
	for _, entry := range r.Decode {
		column, mode := splitMode(entry)
		if first, _ := modeOf(column, r); first != mode {
			return fault.Errorf("column %q is to be decoded in two ways; give it to %s once", column, fault.Option("decode"))
		} else if slices.Contains(paths, column) {
			continue
		}
		if at := strings.LastIndex(column, "="); at >= 0 && slices.Contains(paths, column[:at]) {
			return fault.Errorf("column %q cannot be decoded as %.40q; the modes of %s are %s and %s", column[:at], column[at+1:], fault.Option("decode"), rgbMode, indexMode)
		}
		return fault.Errorf("there is no column %q for %s; %s", column, fault.Option("decode"), suggest.Among(column, "columns", paths))
	}
	return nil
}

// decodeEncoding returns the encoding of a column that "decode" names. stated is the source's own, if any.
func decodeEncoding(name, mode string, stated cells.Encoding, r *reading.Rules) (cells.Encoding, error) {
	e := stated // Petastorm's schema describes the pixels as they are stored, so those are never rotated
	switch {
	case e.Kind == cells.Plain:
		e = cells.Encoding{Kind: cells.Image, DType: "uint8", Shape: schema.Shape{schema.Dynamic, schema.Dynamic, 3}, Upright: r.EXIF == nil || *r.EXIF}
		if to := r.TypeOf(name); to == "uint16" || (mode == indexMode && to != "" && to != "uint8") {
			e.DType = "uint16"
		}
	case e.Kind != cells.Image && (r.Resize != nil || mode != ""):
		return e, fault.Errorf("and holds arrays, where %s and the modes of %s take images", fault.Option("resize"), fault.Option("decode"))
	case e.Kind != cells.Image:
		return e, nil
	}
	if e.Index, e.Tallied = mode == indexMode, mode == ""; e.Index {
		e.Shape = e.Shape[:2]
	}
	if e.Resize = r.Resize; len(e.Resize) == 2 {
		e.Shape = slices.Concat(e.Resize, e.Shape[2:])
	} else if len(e.Resize) == 1 {
		e.Shape = slices.Concat(schema.Shape{schema.Dynamic, schema.Dynamic}, e.Shape[2:])
	}
	return e, nil
}
