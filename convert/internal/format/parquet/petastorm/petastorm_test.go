package petastorm_test

import (
	"reflect"
	"testing"

	"github.com/flightsrv/flightsrv/convert/internal/cells"
	"github.com/flightsrv/flightsrv/convert/internal/format/parquet/petastorm"
	"github.com/flightsrv/flightsrv/schema"
)

const (
	textPickle   = "(S'm'\ncnumpy\nfloat32\n(I3\nNtccopy_reg\n_reconstructor\n(cpetastorm.codecs\nNdarrayCodec\ntRp1\nI00\nt."
	binaryPickle = "\x80\x04(\x8c\x01m\x8c\x05numpy\x8c\x05uint8\x93K\x02K\x03\x86\x8c\x01p\x8c\x14CompressedImageCodec\x93)\x81\x94\x88t."
)

func TestEncodings(t *testing.T) {
	for pickle, want := range map[string]cells.Encoding{
		textPickle:   {Kind: cells.NumPy, DType: "float32", Shape: schema.Shape{3, schema.Dynamic}},
		binaryPickle: {Kind: cells.Image, DType: "uint8", Shape: schema.Shape{2, 3}},
	} {
		if got, err := petastorm.Encodings(pickle); err != nil || !reflect.DeepEqual(got["m"], want) {
			t.Errorf("got %+v, %v; want %+v", got, err, want)
		}
		for n := range len(pickle) {
			if _, err := petastorm.Encodings(pickle[:n]); err == nil {
				t.Errorf("%q is truncated, and was accepted", pickle[:n])
			}
		}
	}
}

func FuzzSchema(f *testing.F) {
	f.Add(textPickle)
	f.Add(binaryPickle)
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
