package index

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"regexp"
)

// checksumsFile has the size and the checksum of each of Badger's files, as of its last clean close.
// Older releases check it too, so its format is fixed.
const checksumsFile = "SEAL"

var badgerFile = regexp.MustCompile(`^(\d+\.(sst|vlog|mem)|MANIFEST(-REWRITE)?|(REWRITE-)?KEYREGISTRY|DISCARD|LOCK)$`)

func checksum(data []byte) uint32 { return crc32.Checksum(data, crc32.MakeTable(crc32.Castagnoli)) }

// eachFile calls fn with the path of each of Badger's files, until it fails.
func eachFile(dir string, fn func(path string) error) error {
	entries, err := os.ReadDir(dir)
	for i := 0; err == nil && i < len(entries); i++ {
		if badgerFile.MatchString(entries[i].Name()) {
			err = fn(filepath.Join(dir, entries[i].Name()))
		}
	}
	return err
}

// readInto replaces the buffer's contents with a file's.
func readInto(buffer *bytes.Buffer, path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	buffer.Reset()
	_, err = buffer.ReadFrom(f)
	return err
}

// scan reads all of Badger's files, and returns what checksumsFile should hold. If intact, the files
// are known to be undamaged, so it also parses and describes the tables.
func scan(dir string, intact bool) (checksums []byte, tables []tableInfo, _ error) {
	var file bytes.Buffer
	err := eachFile(dir, func(path string) error {
		if err := readInto(&file, path); err != nil {
			return err
		}
		name, crc := filepath.Base(path), checksum(file.Bytes())
		checksums = fmt.Appendf(checksums, "%s %d %08x\n", name, file.Len(), crc)
		if !intact || filepath.Ext(name) != ".sst" {
			return nil
		}
		first, last, err := keyRange(file.Bytes())
		tables = append(tables, tableInfo{name, crc, first, last})
		return err
	})
	return checksums, tables, err
}

// isIntact reports whether all of Badger's files match their saved checksums.
func isIntact(dir string) bool {
	saved, savedErr := os.ReadFile(filepath.Join(dir, checksumsFile))
	found, _, err := scan(dir, false)
	return savedErr == nil && err == nil && bytes.Equal(saved, found)
}

// saveChecksums writes checksumsFile and tablesFile, after Badger has closed cleanly.
func saveChecksums(dir string) error {
	_ = os.Remove(filepath.Join(dir, "DISCARD")) // a megabyte of statistics about the value log, which is empty
	checksums, tables, err := scan(dir, true)
	if err != nil {
		return err
	}
	replace := func(name string, data []byte) error {
		_ = os.Remove(filepath.Join(dir, name)) // another user may own it
		return os.WriteFile(filepath.Join(dir, name), data, 0o666)
	}
	return errors.Join(replace(checksumsFile, checksums), replace(tablesFile, encodeTables(checksums, tables)))
}

func totalSize(dir string) (size int64) {
	_ = eachFile(dir, func(path string) error {
		if info, err := os.Stat(path); err == nil {
			size += info.Size()
		}
		return nil
	})
	return size
}
