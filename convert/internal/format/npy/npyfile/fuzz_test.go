package npyfile_test

import (
	"strings"
	"testing"

	"github.com/flightsrv/flightsrv/convert/internal/format/npy/npyfile"
	"github.com/flightsrv/flightsrv/schema"
)

// FuzzHeader checks that each field of an accepted header has as many values as its shapes say.
func FuzzHeader(f *testing.F) {
	f.Add(`{'descr': '>U2', 'fortran_order': True, 'shape': (2L, 3L), }`)
	f.Add(`{'descr': [('a', '<M8[D]', (2,)), ('', '|V3'), ("it's", [('b', '|b1')])], 'fortran_order': False, 'shape': (1,)}`)
	f.Fuzz(func(t *testing.T, literal string) {
		h, err := npyfile.ReadHeader(strings.NewReader("\x93NUMPY\x01\x00" + string([]byte{byte(len(literal)), byte(len(literal) >> 8)}) + literal))
		if err != nil || h.Bytes == 0 || h.Bytes > 1<<16 {
			return
		}
		values := make([]byte, h.Bytes)
		if h.Fortran {
			values = h.Transpose(values, 0, h.Shape[0])
		}
		for _, field := range h.Fields {
			if column, err := h.Column(field, values); err != nil || column.Len() != schema.Size(h.Shape)*schema.Size(field.Shape) {
				t.Errorf("%+v gives %v, %v", field, column, err)
			}
		}
	})
}
