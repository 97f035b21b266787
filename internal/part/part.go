// Package part writes and reads the Parquet files of the cache.
//
// A part is ordinary Parquet, laid out so that any row can be copied straight from a mapping:
//
//	PAR1  block  block  …  page index  footer  PAR1
//	block:  the pages of one row group  a row directory for each page  the page table
//
// The values are the last bytes of their page, after decompression. A row directory says where each
// row's values are. The page table has the sizes and checksums of pages and directories. Other Parquet
// readers skip both, and this one parses nothing else. docs/cache-format.md has the details.
//
// The bytes of a part depend only on its rows, since they decide a dataset's id.
package part

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"

	"github.com/flightsrv/flightsrv/internal/fault"
)

// Info is a manifest's record of a part.
type Info struct {
	SHA256  string  `json:"sha256"`
	Size    int64   `json:"size"`
	Rows    int64   `json:"rows"`
	TailCRC uint32  `json:"tail_crc32c"` // of all that follows the last block
	Blocks  []Block `json:"blocks"`

	Compression Compression `json:"compression,omitzero"`

	// Spilled takes the place of Blocks in the parts that a large conversion reuses. See Whole.
	Spilled func() ([]Block, error) `json:"-"`
}

// Whole returns the record with its Blocks, even if they were spilled to a file.
func (i Info) Whole() (_ Info, err error) {
	if i.Spilled != nil {
		i.Blocks, err = i.Spilled()
		i.Spilled = nil
	}
	return i, err
}

// Block is a manifest's record of a row group. Blocks follow one another without gaps.
type Block struct {
	Rows           int64  `json:"rows"`
	Bytes          int64  `json:"bytes"` // of its values and row directories; shuffle windows count this
	Size           int64  `json:"size"`  // in the file
	TableSize      int64  `json:"table_size"`
	TableCRC       uint32 `json:"table_crc32c"`
	DirectoriesCRC uint32 `json:"guides_crc32c,omitzero"` // lets lengths be read without the values; 0 if unknown
}

// BlockRef says where a block is stored.
type BlockRef struct {
	Part  *Info
	Index int // among the part's blocks
}

// Block returns the block's record.
func (r BlockRef) Block() Block { return r.Part.Blocks[r.Index] }

// FileName returns the name under which the part is published.
func (i Info) FileName() string { return i.SHA256 + ".parquet" }

const magic = "PAR1"

// starts returns where each block begins, and then where the last one ends.
func (i Info) starts() []int64 {
	starts := []int64{int64(len(magic))}
	for j, b := range i.Blocks {
		starts = append(starts, starts[j]+b.Size)
	}
	return starts
}

// DamageError is the error for a corrupt part. Its kind is fault.Damaged.
type DamageError struct {
	SHA256 string
	Cause  error
}

func (d *DamageError) Error() string {
	return fmt.Sprintf("part %s.parquet is damaged: %v; warm its source again, or run the map that made it", d.SHA256, d.Cause)
}

func (d *DamageError) Unwrap() error { return fault.Damaged }

// Damaged returns the error for this part being corrupt.
func (i Info) Damaged(cause error) error { return &DamageError{i.SHA256, cause} }

var le = binary.LittleEndian

func checksum(crc uint32, data []byte) uint32 {
	return crc32.Update(crc, crc32.MakeTable(crc32.Castagnoli), data) // MakeTable caches its result
}
