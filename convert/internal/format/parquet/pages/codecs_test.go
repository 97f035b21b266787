package pages

import (
	"bytes"
	"encoding/binary"
	"slices"
	"testing"

	"github.com/apache/arrow-go/v18/parquet/compress"

	"github.com/flightsrv/flightsrv/internal/must"
)

func packed(name compress.Compression, page []byte) []byte {
	codec := must.Get(compress.GetCodec(name))
	return codec.Encode(make([]byte, codec.CompressBound(int64(len(page)))), page)
}

func TestNoCodecGoesBeyondThePage(t *testing.T) {
	codecs, page := compress.Codecs, bytes.Repeat([]byte("page"), 100_000)
	for _, name := range []compress.Compression{codecs.Snappy, codecs.Gzip, codecs.Brotli, codecs.Zstd, codecs.Lz4Raw} {
		if got, err := decompress(name, make([]byte, len(page)), packed(name, page)); err != nil || !bytes.Equal(got, page) {
			t.Errorf("%s gives %d bytes of %d: %v", name, len(got), len(page), err)
		}
		if got, err := decompress(name, make([]byte, 100), packed(name, page)); err == nil {
			t.Errorf("%s gives %d bytes for a page of 100", name, len(got))
		}
	}
}

// FuzzHadoopLZ4 reads any bytes, and then the same bytes compressed in each of the forms.
func FuzzHadoopLZ4(f *testing.F) {
	f.Add([]byte("\x00\x00\x00\x01\x00\x00\x00\x02\x10aaaaaaaaaaaaaaaaaaaaaaaa"))
	f.Fuzz(func(t *testing.T, data []byte) {
		_, _ = decompress(compress.Codecs.Lz4, make([]byte, 64), data)
		if len(data) == 0 {
			return
		}
		size := func(n int) []byte { return binary.BigEndian.AppendUint32(nil, uint32(n)) }
		twice, bare := slices.Concat(data, data), packed(compress.Codecs.Lz4Raw, data)
		block := slices.Concat(size(len(bare)), bare)
		for form, src := range map[string][]byte{
			"bare":                  packed(compress.Codecs.Lz4Raw, twice),
			"two frames":            slices.Concat(size(len(data)), block, size(len(data)), block),
			"a frame of two blocks": slices.Concat(size(len(twice)), block, block, size(0)),
		} {
			if got, err := decompress(compress.Codecs.Lz4, make([]byte, len(twice)), src); err != nil || !bytes.Equal(got, twice) {
				t.Errorf("%s: got %q, %v", form, got, err)
			}
			if got, err := decompress(compress.Codecs.Lz4, make([]byte, len(data)), src); err == nil {
				t.Errorf("%s: got %q for a page of half the size", form, got)
			}
		}
	})
}
