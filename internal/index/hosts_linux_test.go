package index

import (
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/gofrs/flock"

	"github.com/flightsrv/flightsrv/internal/sys/machine"
)

var quiet = slog.New(slog.DiscardHandler)

// On NFS, that is the only lock of another host that this one can see.
func TestALockOnTheRegularFileKeepsWritersOut(t *testing.T) {
	x := New(t.TempDir(), quiet)
	x.Put(map[string][]byte{"before": {1}})
	lock := flock.New(filepath.Join(x.dir, lockFile))
	if err := lock.RLock(); err != nil {
		t.Fatal(err)
	}
	defer lock.Close()
	x.Put(map[string][]byte{"during": {2}})
	if got := x.Get([]string{"before", "during"}); len(got) != 1 || got["before"] == nil {
		t.Errorf("got %v", got)
	}
}

// /proc stands for a network file system, since neither is known to be local. Nothing is written there.
func TestEachHostHasItsOwnOnAFileSystemThatMayBeShared(t *testing.T) {
	if got, want := New("/proc/cache/index", quiet).dir, "/proc/cache/index/host-"+machine.KernelID(); !strings.HasPrefix(got, want) {
		t.Errorf("it is in %s, not %s", got, want)
	}
}

func TestANewHostRemovesOnlyExpiredIndexes(t *testing.T) {
	root := t.TempDir()
	of := func(host string) *Index {
		return &Index{root: root, dir: filepath.Join(root, "index", hostPrefix+host), log: quiet}
	}
	fact := map[string][]byte{"key": {1}}
	of("gone").Put(fact)
	of("live").Put(fact)
	if err := os.Chtimes(of("gone").dir, time.Time{}, time.Unix(1, 0)); err != nil {
		t.Fatal(err)
	}
	of("new").Put(fact)
	if _, err := os.Stat(of("gone").dir); err == nil || len(of("live").Get([]string{"key"})) != 1 {
		t.Errorf("the expired one gives %v, or the live one is gone", err)
	}
}

func TestARootThatItCreatesIsPrivate(t *testing.T) {
	root := filepath.Join(t.TempDir(), "cache")
	New(filepath.Join(root, "index"), quiet).Put(map[string][]byte{"key": {1}})
	if info, err := os.Stat(root); err != nil || info.Mode().Perm() != 0o700 {
		t.Errorf("got %v, %v", info, err)
	}
}
