package pages

import (
	"encoding/binary"
	"errors"
	"sync"

	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
)

var zstdDecoder = sync.OnceValue(func() *zstd.Decoder {
	d, _ := zstd.NewReader(nil, zstd.WithDecodeAllCapLimit(true)) // fails only for bad options
	return d
})

// expand decompresses src into dst, and never beyond it. For Snappy and zstd, the library would allocate whatever the data claims.
func expand(name compress.Compression, dst, src []byte) ([]byte, error) {
	switch name {
	case compress.Codecs.Snappy:
		if size, err := snappy.DecodedLen(src); err == nil && size > len(dst) {
			return nil, errors.New("it is larger than its header says")
		}
		return snappy.Decode(dst, src)
	case compress.Codecs.Zstd:
		return zstdDecoder().DecodeAll(src, dst[:0:len(dst)])
	case compress.Codecs.Lz4: // writers have meant both Hadoop's frames and one bare block
		if expandHadoop(dst, src) {
			return dst, nil
		}
		name = compress.Codecs.Lz4Raw
	}
	codec, err := compress.GetCodec(name)
	if err != nil {
		return nil, err
	}
	return compress.Decode(codec, dst, src)
}

// expandHadoop reports whether src is frames that fill dst. A frame is its plain size, and then
// as many LZ4 blocks as make that up, each after its own size.
func expandHadoop(dst, src []byte) bool {
	for owed := 0; len(src) >= 4; {
		size := int(binary.BigEndian.Uint32(src))
		if src = src[4:]; owed == 0 {
			owed = size
			continue
		}
		if size > len(src) || owed > len(dst) {
			return false
		}
		block, err := expand(compress.Codecs.Lz4Raw, dst[:owed:owed], src[:size])
		if err != nil {
			return false
		}
		src, dst, owed = src[size:], dst[len(block):], owed-len(block)
	}
	return len(src) == 0 && len(dst) == 0
}
