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
	d, _ := zstd.NewReader(nil, zstd.WithDecodeAllCapLimit(true), zstd.WithDecoderConcurrency(0)) // fails only for bad options
	return d
})

// decompress never writes beyond dst. For Snappy and zstd, the library would allocate any size that src claims.
func decompress(name compress.Compression, dst, src []byte) ([]byte, error) {
	switch name {
	case compress.Codecs.Snappy:
		if size, err := snappy.DecodedLen(src); err == nil && size > len(dst) {
			return nil, errors.New("it is larger than its header says")
		}
		return snappy.Decode(dst, src)
	case compress.Codecs.Zstd:
		return zstdDecoder().DecodeAll(src, dst[:0:len(dst)])
	case compress.Codecs.Lz4: // this may mean Hadoop's frames, or one raw block
		if decompressHadoop(dst, src) {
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

// decompressHadoop reports whether src is frames that fill dst. A frame is its uncompressed size,
// and then LZ4 blocks, each after its own size.
func decompressHadoop(dst, src []byte) bool {
	for left := 0; len(src) >= 4; {
		size := int(binary.BigEndian.Uint32(src))
		if src = src[4:]; left == 0 {
			left = size
			continue
		}
		if size > len(src) || left > len(dst) {
			return false
		}
		block, err := decompress(compress.Codecs.Lz4Raw, dst[:left:left], src[:size])
		if err != nil {
			return false
		}
		src, dst, left = src[size:], dst[len(block):], left-len(block)
	}
	return len(src) == 0 && len(dst) == 0
}
