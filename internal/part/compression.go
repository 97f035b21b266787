package part

import (
	"sync"

	"github.com/klauspost/compress/zstd"
)

// Compression is how a part's pages are compressed.
type Compression string

// The choices. Only an uncompressed part can be read in place.
const (
	None Compression = ""
	Zstd Compression = "zstd"
)

// codec is the CompressionCodec of parquet.thrift.
func (c Compression) codec() int32 {
	if c == Zstd {
		return 6
	}
	return 0
}

// Datasets' ids depend on these settings. They are valid, so neither call fails.
var (
	encoder = sync.OnceValue(func() *zstd.Encoder {
		e, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedDefault), zstd.WithWindowSize(1<<20),
			zstd.WithEncoderCRC(false), zstd.WithLowerEncoderMem(true))
		return e
	})
	decoder = sync.OnceValue(func() *zstd.Decoder {
		d, _ := zstd.NewReader(nil, zstd.WithDecodeAllCapLimit(true), zstd.WithDecoderConcurrency(0))
		return d
	})
)
