package database

import (
	"cmp"
	"context"
	"database/sql"
	"os"
	"reflect"
	"regexp"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sys/unix"
	"modernc.org/libc"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/sys/machine"
	"github.com/flightsrv/flightsrv/internal/ui/display"
)

const watchInterval = 50 * time.Millisecond

// countMemory must run before SQLite's first use, or its limit of memory has no effect.
var countMemory = sync.OnceFunc(func() {
	tls := libc.NewTLS()
	defer tls.Close()
	arguments := libc.NewVaList(int32(1))
	defer libc.Xfree(tls, arguments)
	sqlite3.Xsqlite3_config(tls, sqlite3.SQLITE_CONFIG_MEMSTATUS, arguments)
})

// limitMemory limits all of this process's queries together. SQLite allocates outside of Go's heap.
func limitMemory(bytes int64) {
	countMemory()
	tls := libc.NewTLS()
	defer tls.Close()
	sqlite3.Xsqlite3_hard_heap_limit64(tls, bytes)
}

func errMemory(limit int64) error {
	return fault.Errorf("the query needs too much of the %s of memory; if it does end, raise %s", display.Size(limit), fault.Setting("memory"))
}

// watch interrupts a connection's query once ctx ends or it passes a limit. stop returns the cause.
// The driver interrupts a query only until its first row.
func (d *Dump) watch(ctx context.Context, conn *sql.Conn, memory int64, check func(used, free int64) error) (stop func() error) {
	var handle uintptr
	_ = conn.Raw(func(driver any) error { // the driver does not export it
		if field := reflect.ValueOf(driver).Elem().FieldByName("db"); field.CanUint() {
			handle = uintptr(field.Uint())
		}
		return nil
	})
	earlier, done := temporaryFiles(), make(chan struct{})
	var cause error
	var watcher sync.WaitGroup
	watcher.Go(func() {
		tls, ticker := libc.NewTLS(), time.NewTicker(watchInterval)
		defer tls.Close()
		defer ticker.Stop()
		sqlite3.Xsqlite3_memory_highwater(tls, 1)
		defer sqlite3.Xsqlite3_memory_highwater(tls, 1)
		for rows := int64(0); ; rows = d.rows.Load() {
			select {
			case <-done:
				return
			case <-ticker.C:
			}
			if cause == nil {
				cause = cmp.Or(ctx.Err(), checkNewFiles(earlier, check))
			}
			// Some aggregates double their buffer, and run on if that fails. A query that still gives rows is not the cause.
			if cause == nil && rows == d.rows.Load() && sqlite3.Xsqlite3_memory_highwater(tls, 0) > memory/2 {
				cause = errMemory(memory)
			}
			if cause != nil && handle != 0 { // again and again, since SQLite forgets an interrupt between statements
				sqlite3.Xsqlite3_interrupt(tls, handle)
			}
		}
	})
	return func() error {
		close(done)
		watcher.Wait()
		return cause
	}
}

// temporaryFile is one in which SQLite sorts or keeps rows. It is deleted as soon as it is opened.
type temporaryFile struct {
	path string // on Linux only
	size int64
}

// temporaryName matches the link to a file that never had a name, or that had one of SQLite's.
var temporaryName = regexp.MustCompile(`/(#\d+|etilqs_\w+) \(deleted\)$`)

func temporaryFiles() map[uint64]temporaryFile {
	files := make(map[uint64]temporaryFile)
	entries, _ := os.ReadDir("/dev/fd")
	for _, e := range entries {
		var info unix.Stat_t
		fd, err := strconv.Atoi(e.Name())
		if err != nil || unix.Fstat(fd, &info) != nil || info.Nlink > 0 || info.Mode&unix.S_IFMT != unix.S_IFREG {
			continue
		}
		if path, err := os.Readlink("/dev/fd/" + e.Name()); err != nil || temporaryName.MatchString(path) {
			files[info.Ino] = temporaryFile{path, info.Size}
		}
	}
	return files
}

// checkNewFiles leaves out the files of queries that began earlier. SQLite does not tell whose a file is.
func checkNewFiles(earlier map[uint64]temporaryFile, check func(used, free int64) error) error {
	var used int64
	path := os.TempDir()
	for inode, f := range temporaryFiles() {
		if old, found := earlier[inode]; !found || old.path != f.path {
			used, path = used+f.size, cmp.Or(f.path, path)
		}
	}
	if used == 0 {
		return nil
	}
	return check(used, machine.FreeDisk(path))
}
