package flight

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/uuid"

	"github.com/flightsrv/flightsrv/cache"
	"github.com/flightsrv/flightsrv/convert"
	"github.com/flightsrv/flightsrv/internal/must"
	"github.com/flightsrv/flightsrv/protocol"
)

func madeAt(dir string) time.Time {
	return must.Get(os.Stat(filepath.Join(dir, "flightsrv.json"))).ModTime()
}

// leave writes an empty file of the cache in dir, as a process did a day before the cache was made.
func leave(dir, name string) (exists func() bool) {
	path, at := filepath.Join(dir, name), madeAt(dir).Add(-24*time.Hour)
	must.Get(0, errors.Join(os.MkdirAll(filepath.Dir(path), 0o777), os.WriteFile(path, nil, 0o666), os.Chtimes(path, at, at)))
	return func() bool {
		_, err := os.Stat(path)
		return err == nil
	}
}

// cacheOfOne returns the folder of a cache, and the id of its dataset.
func cacheOfOne(t *testing.T) (dir, id string) {
	dir, source := t.TempDir(), filepath.Join(t.TempDir(), "a.csv")
	must.Get(0, os.WriteFile(source, []byte("n\n1\n"), 0o666))
	c := must.Get(cache.Open(t.Context(), dir, cache.Options{}))
	return dir, must.Get(convert.New(c, 1<<28).Files(t.Context(), []string{source}, convert.Options{})).ID
}

// startOn starts a server, once the fake clock has caught up with the files' times.
func startOn(t *testing.T, dir string, c Config) {
	time.Sleep(time.Until(madeAt(dir)))
	c.Cache = must.Get(cache.Open(t.Context(), dir, cache.Options{DiskDir: t.TempDir()}))
	server := must.Get(NewServer(c))
	t.Cleanup(func() { server.Shutdown(t.Context()) })
}

func TestANewServerLetsReadersRetakeTheirHolds(t *testing.T) {
	dir, id := cacheOfOne(t)
	leave(dir, "leases/"+uuid.NewString()+"."+id+".reader")
	must.Get(0, os.RemoveAll(filepath.Join(dir, "names")))
	isHeld := leave(dir, "doomed/"+id) // since the newest dataset is otherwise spared
	synctest.Test(t, func(t *testing.T) {
		startOn(t, dir, Config{MaxSize: 1})
		if time.Sleep(protocol.HoldLife - time.Second); !isHeld() {
			t.Fatal("it has not waited for the reader")
		}
		if time.Sleep(2 * maxJanitorInterval); isHeld() {
			t.Fatal("it still waits for a reader that has died")
		}
	})
}

func TestAServerTidiesEveryHour(t *testing.T) {
	dir, _ := cacheOfOne(t)
	synctest.Test(t, func(t *testing.T) {
		startOn(t, dir, Config{})
		time.Sleep(protocol.HoldLife + time.Minute) // past its first tidying
		for range 2 {
			exists := leave(dir, "leases/"+uuid.NewString())
			if time.Sleep(tidyInterval - 5*time.Minute); !exists() {
				t.Fatal("it has tidied within the hour")
			}
			if time.Sleep(5*time.Minute + protocol.HoldLife); exists() {
				t.Fatal("a dead process's lease stays")
			}
		}
	})
}
