package convert_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/flightsrv/flightsrv/cache"
	"github.com/flightsrv/flightsrv/convert"
	"github.com/flightsrv/flightsrv/internal/must"
	"github.com/flightsrv/flightsrv/internal/source/hashcache"
	"github.com/flightsrv/flightsrv/internal/storage"
	"github.com/flightsrv/flightsrv/protocol"
)

// newUnseen returns a fixture whose a.csv is converted while it is hashed.
func newUnseen(t *testing.T, lastRow string) (_ fixture, text string) {
	cores := runtime.GOMAXPROCS(max(2, runtime.GOMAXPROCS(0)))
	t.Cleanup(func() { runtime.GOMAXPROCS(cores) })
	text = "n,text\n" + strings.Repeat("1,\""+strings.Repeat("x", 1<<14)+"\"\n", hashcache.LargeBytes>>14) + lastRow
	f := newFixture(t, "a.csv", text)
	f.converter.AgeFiles()
	return f, text
}

// warmInStages also returns the stages that have reported any bytes.
func (f fixture) warmInStages(sources ...string) (_ protocol.Description, stages []protocol.Stage) {
	d := must.Get(f.warm(convert.Options{OptionalName: true, Progress: func(p protocol.Progress) {
		if p.Done > 0 {
			stages = append(stages, p.Stage)
		}
	}}, sources...))
	return d, slices.Compact(stages)
}

func TestAFileThatIsConvertedWhileItIsHashedIsCachedAsAnyOther(t *testing.T) {
	f, text := newUnseen(t, "")
	first, stages := f.warmInStages("a.csv")
	if plain := must.Get(newFixture(t, "a.csv", text).warm(convert.Options{}, "a.csv")); first.ID != plain.ID || slices.Contains(stages, protocol.Hashing) {
		t.Errorf("got %s after %v, want %s", first.ID, stages, plain.ID)
	}
	if again, stages := f.warmInStages("a.csv"); !again.Cached || stages != nil {
		t.Errorf("the same file is read again: %v", stages)
	}
	f.write("copy.csv", text)
	if copied, stages := f.warmInStages("copy.csv"); !copied.Cached || !slices.Equal(stages, []protocol.Stage{protocol.Hashing}) {
		t.Errorf("a copy is not just hashed: %v", stages)
	}
	f.write("b.csv", "n,text\n2,y\n")
	if both, _ := f.warmInStages("a.csv", "b.csv"); both.Reused != 1 {
		t.Errorf("%d files are reused", both.Reused)
	}
	must.Get(0, os.RemoveAll(filepath.Join(f.dir, "cache", "index")))
	if found, _ := f.warmInStages("a.csv"); !found.Cached || found.ID != first.ID {
		t.Errorf("without the index, got %+v", found)
	}
	if left := must.Get(filepath.Glob(filepath.Join(f.dir, "cache", "staging", "*"))); left != nil {
		t.Errorf("%v are left", left)
	}
}

func TestAFileThatChangesWhileItIsHashedAndConvertedIsRefused(t *testing.T) {
	f, text := newUnseen(t, "")
	var claims int
	change := func(context.Context, cache.Key) error {
		if claims++; claims == 2 { // the hash is done
			f.write("a.csv", text+"2,y\n")
		}
		return nil
	}
	if _, err := f.warm(convert.Options{Claim: change}, "a.csv"); !errors.Is(err, storage.ErrChanged) {
		t.Errorf("got %v", err)
	}
}

func TestAnErrorWhileAFileIsHashedNamesItsLine(t *testing.T) {
	f, _ := newUnseen(t, "1,y,z\n")
	if _, err := f.warm(convert.Options{}, "a.csv"); err == nil || !strings.Contains(err.Error(), "line 514") {
		t.Errorf("got %v", err)
	}
}
