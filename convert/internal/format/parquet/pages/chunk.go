// Package pages checks the pages of a Parquet file, and reads its columns from them.
//
// It is faster than Arrow's library, because it reads levels a run at a time and reuses its buffers.
// The library still reads the schema, and decodes the rarer encodings.
//
// Parquet stores each leaf of a nested column as values and two levels. The repetition level (rep) says
// in which list a value starts an element. The definition level (def) says how deep it is not null.
//
// A mapped file may shrink or change at any time, so every read checks its bounds again.
// Callers of Check must turn memory faults into errors, as Next does.
package pages

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/metadata"
)

// Chunk is the pages of one leaf in one row group.
type Chunk struct {
	file     []byte
	at       int   // where the next page starts
	levels   int64 // in the remaining pages
	rows     int64
	maxPage  int64 // in bytes, once decompressed
	codec    compress.Compression
	physical parquet.Type

	lastIndexed int // where the last page that needs the dictionary starts
}

// Check verifies the sizes and checksums of a chunk's pages, and reports their bytes to progress.
func Check(ctx context.Context, file []byte, m *metadata.ColumnChunkMetaData, rows int64, progress func(bytes int64)) (Chunk, error) {
	const smallPage = 64 << 20 // always allowed, since some writers understate a chunk's size
	if m.FilePath() != "" {
		return Chunk{}, errors.New("its pages are in another file; convert that one")
	}
	c := Chunk{file: file, at: int(m.DataPageOffset()), levels: m.NumValues(), rows: rows,
		maxPage: max(smallPage, m.TotalUncompressedSize()), codec: m.Compression(), physical: m.Type()}
	if first := int(m.DictionaryPageOffset()); m.HasDictionaryPage() && 0 < first && first < c.at {
		c.at = first
	}
	for rest := c; rest.levels > 0 && ctx.Err() == nil; {
		at := rest.at
		h, body, err := rest.next()
		if err != nil {
			return Chunk{}, err
		}
		if h.checksum != nil && crc32.ChecksumIEEE(body) != *h.checksum {
			return Chunk{}, fmt.Errorf("the page at byte %d does not match its checksum; copy or write the file again", at)
		}
		if h.isIndexed() {
			c.lastIndexed = at
		}
		progress(int64(len(body)))
	}
	return c, ctx.Err()
}

func (c *Chunk) next() (h header, body []byte, err error) {
	isInFile := 0 <= c.at && c.at < len(c.file)
	if isInFile {
		h, err = parseHeader(c.file[c.at:])
	}
	if !isInFile || err != nil || min(h.bodyBytes, h.rawBytes, h.levels, h.entries) < 0 || h.bodyBytes > len(c.file)-c.at-h.size ||
		int64(h.rawBytes) > c.maxPage || h.entries > 8*h.rawBytes+1 || int64(h.levels) > c.levels {
		return h, nil, fmt.Errorf("the header of the page at byte %d is damaged; copy or write the file again", c.at)
	}
	c.at, c.levels = c.at+h.size+h.bodyBytes, c.levels-int64(h.levels)
	return h, c.file[c.at-h.bodyBytes : c.at : c.at], nil
}
