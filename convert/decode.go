package convert

import (
	"slices"
	"strings"

	"github.com/flightsrv/flightsrv/convert/internal/cells"
	"github.com/flightsrv/flightsrv/convert/internal/reading"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/ui/suggest"
	"github.com/flightsrv/flightsrv/schema"
)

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
	if r.EXIF != nil && len(r.Decode) == 0 {
		return fault.Errorf("only decoded images are turned upright; name their column with %s too, or leave out %s", fault.Option("decode"), fault.Option("exif"))
	}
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

// decoded returns the encoding of a column that "decode" names. stated is the source's own, if any.
func decoded(name, mode string, stated cells.Encoding, r *reading.Rules) (cells.Encoding, error) {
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
	if r.Resize != nil {
		e.Resize, e.Shape = r.Resize, slices.Concat(r.Resize, e.Shape[2:])
	}
	return e, nil
}
