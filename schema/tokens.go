package schema

import (
	"cmp"
	"fmt"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/flightsrv/flightsrv/protocol"
)

// ServedDType returns the dtype in which readers get the field.
func (f Field) ServedDType() DType { return cmp.Or(f.ServedAs, f.DType) }

// SetDType changes the dtype, both as stored and as served. Only integers keep their Filler.
func (f *Field) SetDType(to DType) {
	if f.DType, f.ServedAs, f.Extension = to, "", nil; !to.IsInteger() {
		f.Filler = nil
	}
}

// setTokenKeys reads ServedAs and Filler from the metadata of a column.
func (f *Field) setTokenKeys(metadata arrow.Metadata) error {
	if !f.DType.IsInteger() { // a client that casts a served column may leave its metadata on it
		return nil
	}
	if name, ok := metadata.GetValue(protocol.ServedAsKey); ok && DType(name) != f.DType {
		if f.ServedAs = DType(name); !f.ServedAs.IsInteger() || !f.ServedAs.holds(f.DType) {
			return fmt.Errorf("column %q is %s, and its %s is %.40q; give an integer dtype that holds every %[2]s", f.Name, f.DType, protocol.ServedAsKey, name)
		}
	}
	if text, ok := metadata.GetValue(protocol.FillerKey); ok {
		served := f.ServedDType()
		bits := 8 * served.Width()
		if !served.IsSigned() {
			bits = min(bits+1, 64)
		}
		filler, err := strconv.ParseInt(text, 10, bits)
		if err != nil || (filler < 0 && !served.IsSigned()) {
			return fmt.Errorf("column %q is read as %s, and its %s is %.40q; give a whole number that fits", f.Name, served, protocol.FillerKey, text)
		}
		f.Filler = &filler
	}
	return nil
}

// holds reports whether every value of a narrower integer dtype fits in d.
func (d DType) holds(narrower DType) bool {
	return d.Width() > narrower.Width() && (d.IsSigned() || !narrower.IsSigned())
}

// unifyTokenKeys sets ServedAs and Filler of a field that holds both a and b. If their fillers differ, a's is kept.
func (f *Field) unifyTokenKeys(a, b Field) {
	f.ServedAs, f.Filler = "", nil
	if !f.DType.IsInteger() {
		return
	}
	if served := Wider(a.ServedDType(), b.ServedDType()); served.holds(f.DType) {
		f.ServedAs = served
	}
	f.Filler = cmp.Or(a.Filler, b.Filler)
}
