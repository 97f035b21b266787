package source

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"

	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/thrift/lib/go/thrift"
)

const maxPageHeaderBytes = 16 << 20

// pageHeader is what checkPages needs of one.
type pageHeader struct {
	size                     int64
	plainBytes, bodyBytes    int64
	checksum                 *uint32
	values, dictionaryValues int64
}

// checkPages compares the checksums that the library ignores, and the sizes that it would allocate unseen.
func (p *parquetFile) checkPages(ctx context.Context, groups []int) error {
	buffer := make([]byte, 64<<10)
	for _, group := range groups {
		for _, leaf := range p.leaves {
			chunk, err := p.FileMetaData.RowGroup(group).ColumnChunk(leaf)
			if err == nil {
				err = p.checkChunk(ctx, chunk, buffer)
			}
			if err != nil {
				return fmt.Errorf("column %q, row group %d: %w", p.FileMetaData.Schema.ColumnRoot(leaf).Name(), group, err)
			}
		}
	}
	return nil
}

func (p *parquetFile) checkChunk(ctx context.Context, chunk *metadata.ColumnChunkMetaData, buffer []byte) error {
	const anyPage = 64 << 20 // may be larger than its chunk is said to be, as some writers count badly
	if chunk.FilePath() != "" {
		return errors.New("its pages are in another file; convert that one")
	}
	at := chunk.DataPageOffset()
	if first := chunk.DictionaryPageOffset(); chunk.HasDictionaryPage() && 0 < first && first < at {
		at = first
	}
	for values := int64(0); values < chunk.NumValues() && ctx.Err() == nil; {
		h, ok := p.readPageHeader(at, buffer)
		if !ok || min(h.bodyBytes, h.plainBytes, h.values, h.dictionaryValues) < 0 || at+h.bodyBytes > p.GetSourceFileSize() ||
			h.plainBytes > max(anyPage, chunk.TotalUncompressedSize()) || h.dictionaryValues > 8*h.plainBytes+1 || h.values > chunk.NumValues()-values {
			return fmt.Errorf("the header of the page at byte %d is damaged; copy or write the file again", at)
		}
		if h.checksum != nil {
			sum := crc32.NewIEEE()
			if _, err := io.CopyBuffer(sum, io.NewSectionReader(p.file, at+h.size, h.bodyBytes), buffer); err != nil {
				return err
			} else if sum.Sum32() != *h.checksum {
				return fmt.Errorf("the page at byte %d does not match its checksum; copy or write the file again", at)
			}
		}
		at, values = at+h.size+h.bodyBytes, values+h.values
	}
	return ctx.Err()
}

// readPageHeader reads more and more, since a header does not say how long it is.
func (p *parquetFile) readPageHeader(at int64, buffer []byte) (pageHeader, bool) {
	for size := 256; size <= maxPageHeaderBytes; size *= 16 {
		if size > len(buffer) {
			buffer = make([]byte, size)
		}
		n, _ := p.file.ReadAt(buffer[:size], at) // what is missing shows in the parsing
		if h, err := parsePageHeader(buffer[:n]); err == nil || n < size {
			return h, err == nil
		}
	}
	return pageHeader{}, false
}

func parsePageHeader(data []byte) (h pageHeader, _ error) {
	const plainSize, bodySize, checksum, dataPage, dictionaryPage, dataPageV2, count = 2, 3, 4, 5, 7, 8, 1
	in, rest := thriftOver(data)
	err := eachInteger(in, 0, func(parent, field int16, n int32) {
		switch [2]int16{parent, field} {
		case [2]int16{0, plainSize}:
			h.plainBytes = int64(n)
		case [2]int16{0, bodySize}:
			h.bodyBytes = int64(n)
		case [2]int16{0, checksum}:
			h.checksum = new(uint32(n))
		case [2]int16{dataPage, count}, [2]int16{dataPageV2, count}:
			h.values = int64(n)
		case [2]int16{dictionaryPage, count}:
			h.dictionaryValues = int64(n)
		}
	})
	h.size = int64(len(data) - rest.Len())
	return h, err
}

// eachInteger reads a struct, and passes on its 32-bit fields and those of the structs right inside it.
func eachInteger(in thrift.TProtocol, parent int16, take func(parent, field int16, n int32)) error {
	ctx := context.Background()
	_, err := in.ReadStructBegin(ctx)
	for err == nil {
		var kind thrift.TType
		var field int16
		switch _, kind, field, err = in.ReadFieldBegin(ctx); {
		case err != nil:
		case kind == thrift.STOP:
			return in.ReadStructEnd(ctx)
		case kind == thrift.I32:
			var n int32
			n, err = in.ReadI32(ctx)
			take(parent, field, n)
		case kind == thrift.STRUCT && parent == 0 && field != 0:
			err = eachInteger(in, field, take)
		default:
			err = thrift.SkipDefaultDepth(ctx, in, kind)
		}
	}
	return err
}
