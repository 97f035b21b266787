package parquet

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/thrift/lib/go/thrift"

	"github.com/flightsrv/flightsrv/schema"
)

const (
	magic          = "PAR1"
	encryptedMagic = "PARE"
	maxFooterBytes = 256 << 20
)

// The numbers that parquet.thrift gives. The library does not export them.
const (
	required, repeated = 0, 2

	convertedText, convertedList, convertedEnum, convertedJSON = 0, 3, 4, 19
)

var errEncrypted = errors.New("it uses Parquet encryption, which is not supported; decrypt it first")

// notes returns the value that a footer has for a key, or "".
func notes(footer *metadata.FileMetaData, key string) string {
	return *cmp.Or(footer.KeyValueMetadata().FindValue(key), new(""))
}

func damagedFooter(err error) error {
	return fmt.Errorf("its Parquet footer is damaged (%.200s); copy or write it again", err.Error())
}

func footerBytes(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	var head [4]byte
	var tail [8]byte
	_, _ = f.ReadAt(head[:], 0) // a file too short for these fails below
	_, _ = f.ReadAt(tail[:], info.Size()-8)
	size := int64(binary.LittleEndian.Uint32(tail[:]))
	switch {
	case string(tail[4:]) == encryptedMagic:
		return nil, errEncrypted
	case string(head[:]) != magic:
		return nil, errors.New("it is not a Parquet file: it does not start with PAR1")
	case string(tail[4:]) != magic, size > info.Size()-12:
		return nil, errors.New("it is truncated: its Parquet footer is missing; copy or write it again")
	case size > maxFooterBytes:
		return nil, fmt.Errorf("its Parquet footer is over the limit of %d MiB; write it with fewer row groups", maxFooterBytes>>20)
	}
	data := make([]byte, size)
	_, err = f.ReadAt(data, info.Size()-8-size)
	return data, err
}

func thriftOver(data []byte) (thrift.TProtocol, *thrift.TMemoryBuffer) {
	buffer := &thrift.TMemoryBuffer{Buffer: bytes.NewBuffer(data)}
	return thrift.NewTCompactProtocolConf(buffer, &thrift.TConfiguration{MaxMessageSize: maxFooterBytes}), buffer
}

// blank returns a new value of one of the library's internal types.
func blank[T any](*T) *T { return new(T) }

// readFooter returns a file's footer, corrected where the library would misread it.
func readFooter(path string) (*metadata.FileMetaData, error) {
	data, err := footerBytes(path)
	if err != nil {
		return nil, err
	}
	// The decoder allocates what a list claims to hold, so first check that all the data is there.
	ctx := context.Background()
	in, _ := thriftOver(data)
	if err := thrift.SkipDefaultDepth(ctx, in, thrift.STRUCT); err != nil {
		return nil, damagedFooter(err)
	}
	f := &metadata.FileMetaData{}
	raw := blank(f.FileMetaData)
	in, _ = thriftOver(data)
	if err := raw.Read(ctx, in); err != nil {
		return nil, damagedFooter(err)
	}
	if f.FileMetaData = raw; raw.IsSetEncryptionAlgorithm() {
		return nil, errEncrypted
	}
	if err := checkTree(f); err != nil {
		return nil, err
	}
	for i := 0; i < len(raw.Schema); i++ { // a list may add a node
		fixAnnotation(f, i)
		fixList(f, i)
	}
	out, fixed := thriftOver(nil)
	if err = raw.Write(ctx, out); err == nil {
		f, err = metadata.NewFileMetaData(fixed.Bytes(), nil)
	}
	if err != nil {
		return nil, damagedFooter(err)
	}
	return f, nil
}

// checkTree walks the schema, which is a tree in prefix order, before the library recurses into it.
func checkTree(f *metadata.FileMetaData) error {
	const maxDepth = 2*schema.MaxDepth + 2 // a list takes two levels
	nodes, leaves := f.FileMetaData.Schema, 0
	var left []int32 // for each open group, the children that are still to come
	for i, node := range nodes {
		children := node.GetNumChildren()
		if children < 0 || int(children) >= len(nodes)-i || (i > 0 && len(left) == 0) {
			return errors.New("its Parquet schema is damaged; copy or write it again")
		}
		if i > 0 {
			left[len(left)-1]--
		}
		if children > 0 {
			left = append(left, children)
		} else {
			leaves++
		}
		if len(left) > maxDepth {
			return fmt.Errorf("its columns are nested more than %d deep; flatten them", schema.MaxDepth)
		} else if leaves > schema.MaxColumns {
			return schema.ErrManyColumns
		}
		for len(left) > 0 && left[len(left)-1] == 0 {
			left = left[:len(left)-1]
		}
	}
	return nil
}

// fixAnnotation drops an unknown logical type, and marks JSON and enums as text, since the library reads them as binary.
func fixAnnotation(f *metadata.FileMetaData, i int) {
	node := f.FileMetaData.Schema[i]
	logical, converted := cmp.Or(node.LogicalType, blank(node.LogicalType)), node.ConvertedType
	if logical.CountSetFieldsLogicalType() == 0 {
		node.LogicalType = nil
	}
	if logical.IsSetJSON() || logical.IsSetENUM() || (converted != nil && (*converted == convertedJSON || *converted == convertedEnum)) {
		node.LogicalType, node.ConvertedType = nil, blank(converted)
		*node.ConvertedType = convertedText
	}
}

// fixList adds a level to an old list of two levels, whose repeated group is the element and has a repeated field.
// The library would take that group for the middle of three levels.
func fixList(f *metadata.FileMetaData, i int) {
	nodes := f.FileMetaData.Schema[i:]
	isList := nodes[0].GetConvertedType() == convertedList || (nodes[0].IsSetLogicalType() && nodes[0].LogicalType.IsSetLIST())
	if !isList || len(nodes) < 3 || nodes[1].GetNumChildren() != 1 || nodes[1].GetRepetitionType() != repeated || nodes[2].GetRepetitionType() != repeated {
		return
	}
	// Under the new middle level, a required element keeps its definition and repetition levels.
	middle := blank(nodes[1])
	middle.Name, middle.NumChildren, middle.RepetitionType = "list", new(int32(1)), new(*nodes[1].RepetitionType)
	*nodes[1].RepetitionType = required
	f.FileMetaData.Schema = slices.Insert(f.FileMetaData.Schema, i+1, middle)
}
