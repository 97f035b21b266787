package index

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/dgraph-io/badger/v4/table"
	"github.com/dgraph-io/badger/v4/y"

	"github.com/flightsrv/flightsrv/internal/sys/machine"
)

// The entries of a source of many files go to tables of their own, beside Badger's. Badger would merge them with all
// the others, which takes over 100 MB of memory. They need no merging, since their values never change, and they expire together.

// bulkName has a table's checksum and size, and the first bytes of its least and greatest keys.
const bulkName = "%08x-%d-%02x-%02x.bulk"

type bulkTable struct {
	path        string
	crc         uint32
	size        int
	first, last byte
	isExpired   bool
}

func bulkTables(dir string) (tables []bulkTable) {
	entries, _ := os.ReadDir(dir)
	for _, e := range entries {
		t := bulkTable{path: filepath.Join(dir, e.Name())}
		if _, err := fmt.Sscanf(e.Name(), bulkName, &t.crc, &t.size, &t.first, &t.last); err != nil {
			continue
		}
		info, err := e.Info()
		t.isExpired = err != nil || time.Since(info.ModTime()) > lifetime
		tables = append(tables, t)
	}
	return tables
}

func removeExpiredBulk(dir string) {
	for _, t := range bulkTables(dir) {
		if t.isExpired {
			_ = os.Remove(t.path)
		}
	}
}

// putBulk needs no lock, since a reader skips a table that is not complete.
func (x *Index) putBulk(values map[string][]byte) {
	keys := slices.DeleteFunc(slices.Collect(maps.Keys(values)), func(key string) bool { return key == "" || len(key) > maxKey })
	if len(keys) == 0 || machine.FreeDisk(x.dir) < minFree {
		return
	}
	slices.Sort(keys)
	builder := table.NewTableBuilder(table.Options{TableSize: maxPending, BlockSize: 4 << 10})
	defer builder.Close()
	expiry := uint64(time.Now().Add(lifetime).Unix())
	for _, key := range keys {
		builder.Add(y.KeyWithTs([]byte(key), 1), y.ValueStruct{Value: values[key], ExpiresAt: expiry}, 0)
	}
	data := builder.Finish()
	x.create()
	removeExpiredBulk(x.dir)
	path := filepath.Join(x.dir, fmt.Sprintf(bulkName, checksum(data), len(data), keys[0][0], keys[len(keys)-1][0]))
	if err := os.WriteFile(path, data, 0o666); err != nil {
		_ = os.Remove(path)
		x.log.Debug("going on without the index", "error", err)
	}
}

// eachBulkTable visits the undamaged tables that may have keys from first to last.
func (x *Index) eachBulkTable(first, last string, visit func(*table.Iterator)) {
	var file bytes.Buffer
	for _, t := range bulkTables(x.dir) {
		if !t.isExpired && t.first <= last[0] && t.last >= first[0] && readInto(&file, t.path) == nil && checksum(file.Bytes()) == t.crc {
			_ = visitTable(file.Bytes(), visit) // its checksum is right, so it opens
		}
	}
}
