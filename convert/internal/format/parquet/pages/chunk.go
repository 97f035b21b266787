// Package pages checks the pages of a Parquet file, and reads its columns from them.
//
// It reads levels a run at a time, so a long list costs no more than a short one, and it reuses its buffers.
// The library gives the schema, decodes the rarer encodings of values, and is what the tests compare with.
//
// A file is a mapping that may shrink or change at any time. So nothing is trusted for having been
// checked before, and Check's callers turn memory faults into errors, as Next does.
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
	levels   int64 // in the pages to come
	rows     int64
	maxPage  int64 // in bytes, once decompressed
	codec    compress.Compression
	physical parquet.Type

	lastIndexed int // where the last page that needs the dictionary starts
}

// Check goes over the pages of a chunk of so many rows. It compares their checksums, and
// bounds their sizes. It tells progress of each page's size.
func Check(ctx context.Context, file []byte, m *metadata.ColumnChunkMetaData, rows int64, progress func(bytes int64)) (Chunk, error) {
	const anyPage = 64 << 20 // may be larger than its chunk is said to be, as some writers count badly
	if m.FilePath() != "" {
		return Chunk{}, errors.New("its pages are in another file; convert that one")
	}
	c := Chunk{file: file, at: int(m.DataPageOffset()), levels: m.NumValues(), rows: rows,
		maxPage: max(anyPage, m.TotalUncompressedSize()), codec: m.Compression(), physical: m.Type()}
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

// next steps over a page.
func (c *Chunk) next() (h header, body []byte, err error) {
	isInFile := 0 <= c.at && c.at < len(c.file)
	if isInFile {
		h, err = parseHeader(c.file[c.at:])
	}
	if !isInFile || err != nil || min(h.bodyBytes, h.plainBytes, h.levels, h.entries) < 0 || h.bodyBytes > len(c.file)-c.at-h.size ||
		int64(h.plainBytes) > c.maxPage || h.entries > 8*h.plainBytes+1 || int64(h.levels) > c.levels {
		return h, nil, fmt.Errorf("the header of the page at byte %d is damaged; copy or write the file again", c.at)
	}
	c.at, c.levels = c.at+h.size+h.bodyBytes, c.levels-int64(h.levels)
	return h, c.file[c.at-h.bodyBytes : c.at : c.at], nil
}
