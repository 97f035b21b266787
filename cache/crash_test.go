package cache_test

import (
	"io"
	"io/fs"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"testing"

	"github.com/flightsrv/flightsrv/cache"
	"github.com/flightsrv/flightsrv/internal/must"
	"github.com/flightsrv/flightsrv/internal/storage/storagetest"
)

// disk knows what a power cut could leave of a real directory. A file's bytes are safe once it is
// synced. A change to a directory is safe once that is synced, and until then may or may not last,
// whatever becomes of the others.
type disk struct {
	t    *testing.T
	root string

	mu      sync.Mutex
	entries map[string]map[string]node // of each directory, as last synced
	bytes   map[uint64][]byte          // of each inode, as last synced
	onSync  func()
}

type node struct {
	inode uint64
	isDir bool
}

func nodeOf(info fs.FileInfo) node { return node{info.Sys().(*syscall.Stat_t).Ino, info.IsDir()} }

func listDir(dir string) map[string]node {
	nodes := make(map[string]node)
	entries, _ := os.ReadDir(dir)
	for _, e := range entries {
		if info, err := e.Info(); err == nil {
			nodes[e.Name()] = nodeOf(info)
		}
	}
	return nodes
}

func (d *disk) sync(f *os.File) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.onSync()
	if n := nodeOf(must.Get(f.Stat())); n.isDir {
		d.entries[f.Name()] = listDir(f.Name())
	} else {
		kept := must.Get(os.Open(f.Name())) // so that the inode's number is not given out again
		d.t.Cleanup(func() { _ = kept.Close() })
		d.bytes[n.inode] = must.Get(io.ReadAll(io.NewSectionReader(kept, 0, math.MaxInt64)))
	}
	return nil
}

// transient are the folders whose files die with their processes.
var transient = []string{"staging", "leases", "claims", "collectors"}

// crash returns the cache that is left if lasts decides on each change that is not safe.
func (d *disk) crash(lasts func() bool) *cache.Cache {
	left := &storagetest.Memory{}
	var walk func(dir string)
	walk = func(dir string) {
		safe, now := d.entries[dir], listDir(dir)
		for _, name := range slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(slices.Collect(maps.Keys(safe)), maps.Keys(now))))) {
			n, path := safe[name], filepath.Join(dir, name)
			if n != now[name] && lasts() {
				n = now[name]
			}
			if n.isDir {
				walk(path)
			} else if file := must.Get(filepath.Rel(filepath.Join(d.root, "cache"), path)); n.inode != 0 && !slices.Contains(transient, filepath.Dir(file)) {
				must.Get(0, left.Save(d.t.Context(), file, d.bytes[n.inode]))
			}
		}
	}
	walk(d.root)
	return cache.OpenOn(left, d.t.TempDir())
}

func TestAPowerCutAtEverySync(t *testing.T) {
	for name, s := range scenarios {
		t.Run(name, func(t *testing.T) {
			d := &disk{t: t, root: t.TempDir(), entries: make(map[string]map[string]node), bytes: make(map[uint64][]byte)}
			var wrecks []*cache.Cache
			random := rand.New(rand.NewPCG(1, 2))
			d.onSync = func() {
				for _, chance := range []float64{0, 0.3, 0.5, 0.7, 1} {
					wrecks = append(wrecks, d.crash(func() bool { return random.Float64() < chance }))
				}
			}
			c := openAt(t, filepath.Join(d.root, "cache"))
			c.Local().Fsync = d.sync
			populate(t, c)
			early := len(wrecks)
			must.Get(0, s.work(t, c))
			for i, wreck := range wrecks {
				if whole(t, wreck); i >= early {
					whole(t, wreck, "kept")
				}
			}

			if got := census(t, d.crash(func() bool { return false })); got != s.want || len(wrecks)-early < 50 {
				t.Errorf("after the work has returned, and %d crashes in it, a crash leaves %s, want %s", len(wrecks)-early, got, s.want)
			}
		})
	}
}
