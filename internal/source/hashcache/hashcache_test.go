package hashcache_test

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/flightsrv/flightsrv/internal/index"
	"github.com/flightsrv/flightsrv/internal/source"
	"github.com/flightsrv/flightsrv/internal/source/hashcache"
	"github.com/flightsrv/flightsrv/internal/storage"
)

func write(t *testing.T, path, text string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o666); err != nil {
		t.Fatal(err)
	}
}

func TestOnlyStableFilesAreRemembered(t *testing.T) {
	dir, path := t.TempDir(), filepath.Join(t.TempDir(), "source")
	x := index.New(dir, slog.New(slog.DiscardHandler))
	bytesRead := func(now time.Time) int64 {
		var read atomic.Int64
		hashed, err := hashcache.Hash(t.Context(), x, []source.File{{Path: "s3://bucket/key"}, {Path: path, Size: 5}}, now, func(n int64) { read.Add(n) })
		if want := fmt.Sprintf("%x", sha256.Sum256([]byte("12345"))); err != nil || hashed[0].Digest.IsKnown() || hashed[1].Digest.String() != want {
			t.Errorf("got %+v and %v, want %s", hashed, err, want)
		}
		return read.Load()
	}
	written := time.Now()
	write(t, path, "12345")
	later := written.Add(time.Hour)
	got := []int64{bytesRead(written), bytesRead(later), bytesRead(later)}
	tables, _ := filepath.Glob(filepath.Join(dir, "*.sst"))
	write(t, tables[0], "a damaged index")
	if got = append(got, bytesRead(later), bytesRead(later)); fmt.Sprint(got) != "[5 5 0 5 0]" {
		t.Errorf("bytes read: %v", got)
	}
}

func TestOnlyConfirmHashesANewFileAgain(t *testing.T) {
	x, path := index.New(t.TempDir(), slog.New(slog.DiscardHandler)), filepath.Join(t.TempDir(), "source")
	write(t, path, "before")
	hashed, err := hashcache.Hash(t.Context(), x, []source.File{{Path: path, Size: 6}}, time.Time{}, nil)
	if err != nil {
		t.Fatal(err)
	}
	f := hashed[0]
	f.Digest = sha256.Sum256([]byte("other bytes"))
	if quick, full := f.ConfirmMetadata(path), f.Confirm(t.Context(), path); quick != nil || !errors.Is(full, storage.ErrChanged) {
		t.Errorf("got %v and %v", quick, full)
	}
	if write(t, path, "a longer text"); !errors.Is(f.ConfirmMetadata(path), storage.ErrChanged) {
		t.Error("confirmed a changed file")
	}
}

func TestAChangeDuringConversionIsNoticed(t *testing.T) {
	x, path := index.New(t.TempDir(), slog.New(slog.DiscardHandler)), filepath.Join(t.TempDir(), "source")
	write(t, path, "before")
	hashed, err := hashcache.Hash(t.Context(), x, []source.File{{Path: path, Size: 6}}, time.Now(), nil)
	if err == nil {
		err = hashed[0].Confirm(t.Context(), path)
	}
	if err != nil {
		t.Fatal(err)
	}
	if write(t, path, "behind"); !errors.Is(hashed[0].Confirm(t.Context(), path), storage.ErrChanged) {
		t.Error("confirmed a changed file")
	}
}
