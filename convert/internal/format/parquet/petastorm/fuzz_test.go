package petastorm_test

import (
	"testing"

	"github.com/flightsrv/flightsrv/convert/internal/format/parquet/petastorm"
)

func FuzzSchema(f *testing.F) {
	f.Add("(S'm'\ncnumpy\nfloat32\n(I3\nNtccopy_reg\n_reconstructor\n(cpetastorm.codecs\nNdarrayCodec\ntRp1\nI00\nt.")
	f.Add("\x80\x04(\x8c\x01m\x8c\x05numpy\x8c\x05uint8\x93K\x02K\x03\x86\x8c\x01p\x8c\x14CompressedImageCodec\x93)\x81\x94\x88t.")
	f.Add("]q\x00h\x00a.") // a list that holds itself
	f.Fuzz(func(t *testing.T, pickle string) {
		encodings, _ := petastorm.Encodings(pickle)
		for column, e := range encodings {
			if e.DType.Arrow() == nil {
				t.Errorf("column %q is given %+v", column, e)
			}
		}
	})
}
