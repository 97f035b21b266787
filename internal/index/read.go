package index

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/dgraph-io/badger/v4/table"
	"github.com/dgraph-io/badger/v4/y"
	"github.com/gofrs/flock"
)

// tablesFile is a line of checksums, and then a JSON list of tableInfo. The line also covers
// checksumsFile, so the list becomes invalid when an older release writes to the index.
const tablesFile = "TABLES"

var errDamaged = errors.New("it is damaged, until the next write empties it")

// tableInfo describes one of Badger's tables: an immutable file of sorted entries, of about 2 MiB.
type tableInfo struct {
	Name        string
	CRC         uint32
	First, Last []byte // its least and greatest keys
}

// Get returns the values of those keys that the index has. It changes nothing on disk.
func (x *Index) Get(keys []string) map[string][]byte {
	if len(keys) == 0 {
		return nil
	}
	keys = slices.Sorted(slices.Values(keys))
	return x.read(func(first, last string) []string {
		start, _ := slices.BinarySearch(keys, first)
		end, _ := slices.BinarySearch(keys, last+"\x00")
		return keys[start:end]
	}, func(key, sought string) bool { return key == sought })
}

// Last returns the values of up to limit keys that start with prefix, from the greatest key down.
func (x *Index) Last(prefix string, limit int) (values [][]byte) {
	found := x.read(func(first, last string) []string {
		if last < prefix || first > prefix+"\xff" {
			return nil
		}
		return []string{prefix}
	}, strings.HasPrefix)
	for _, key := range slices.Backward(slices.Sorted(maps.Keys(found))) {
		if len(values) < limit {
			values = append(values, found[key])
		}
	}
	return values
}

// read asks seekIn which keys to seek in a table with a given range, and returns the entries from
// there on that match. It reads only those tables, whereas badger.Open would read a piece of each.
func (x *Index) read(seekIn func(first, last string) []string, match func(key, sought string) bool) map[string][]byte {
	newest := make(map[string]y.ValueStruct)
	keysIn := func(t tableInfo) []string { return seekIn(string(t.First), string(t.Last)) }
	err := x.eachTable(func(t tableInfo) bool { return len(keysIn(t)) > 0 }, func(t tableInfo, it *table.Iterator) {
		searchTable(it, keysIn(t), match, newest)
	})
	if err != nil { // a table that was not read may have a newer version of any entry
		return nil
	}
	values, now := make(map[string][]byte, len(newest)), uint64(time.Now().Unix())
	for key, entry := range newest {
		if entry.ExpiresAt > now { // it is zero for a deleted key
			values[key] = entry.Value
		}
	}
	return values
}

// eachTable checks and visits the tables that are wanted, and stops at one that is damaged.
func (x *Index) eachTable(isWanted func(tableInfo) bool, visit func(tableInfo, *table.Iterator)) error {
	return x.withLock((*flock.Flock).TryRLockContext, func() error {
		tables, err := loadTables(x.dir)
		if err != nil {
			return err
		}
		var file bytes.Buffer
		for _, info := range tables {
			if !isWanted(info) {
				continue
			}
			if readInto(&file, filepath.Join(x.dir, info.Name)) != nil || checksum(file.Bytes()) != info.CRC {
				return errDamaged
			}
			if err := visitTable(file.Bytes(), func(it *table.Iterator) { visit(info, it) }); err != nil {
				return err
			}
		}
		return nil
	})
}

func visitTable(file []byte, visit func(*table.Iterator)) error {
	t, err := table.OpenInMemoryTable(file, 0, &table.Options{})
	if err != nil {
		return err
	}
	it := t.NewIterator(table.NOCACHE)
	visit(it)
	return it.Close()
}

// searchTable adds the matching entries to newest, unless that has later versions of them.
func searchTable(it *table.Iterator, keys []string, match func(key, sought string) bool, newest map[string]y.ValueStruct) {
	for _, sought := range keys {
		for it.Seek(y.KeyWithTs([]byte(sought), math.MaxUint64)); it.Valid(); it.Next() {
			key, version := string(y.ParseKey(it.Key())), y.ParseTs(it.Key())
			if !match(key, sought) {
				break
			}
			if version > newest[key].Version {
				entry := it.ValueCopy()
				entry.Version = version
				newest[key] = entry
			}
		}
	}
}

func keyRange(file []byte) (first, last []byte, _ error) {
	t, err := table.OpenInMemoryTable(file, 0, &table.Options{})
	if err != nil {
		return nil, nil, err
	}
	return y.ParseKey(t.Smallest()), y.ParseKey(t.Biggest()), nil
}

func tablesHeader(checksums, list []byte) []byte {
	return fmt.Appendf(nil, "%08x %08x", checksum(checksums), checksum(list))
}

func encodeTables(checksums []byte, tables []tableInfo) []byte {
	list, _ := json.Marshal(tables)
	return fmt.Appendf(nil, "%s\n%s", tablesHeader(checksums, list), list)
}

// loadTables reads tablesFile. If that is not valid, it checks and scans the whole index.
func loadTables(dir string) (tables []tableInfo, err error) {
	checksums, _ := os.ReadFile(filepath.Join(dir, checksumsFile))
	saved, _ := os.ReadFile(filepath.Join(dir, tablesFile))
	if header, list, _ := bytes.Cut(saved, []byte("\n")); bytes.Equal(header, tablesHeader(checksums, list)) {
		err = json.Unmarshal(list, &tables)
		return tables, err
	}
	if !isIntact(dir) {
		return nil, errDamaged
	}
	_, tables, err = scan(dir, true)
	return tables, err
}
