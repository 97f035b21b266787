package stream

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/must"
	"github.com/flightsrv/flightsrv/protocol"
)

func TestCopiesThatGoBadUnderAStreamChangeNoByte(t *testing.T) {
	c, _ := newStoredAs(t, 2, 200, "zstd", 0)
	l := newLoader(t, c, 1<<20)
	dir, _ := c.CopyDir()
	want := must.Get(read(t.Context(), l, 100, nil))
	for i, harm := range []func(a, b string) error{
		func(a, _ string) error { return os.Truncate(a, 100) },
		func(a, _ string) error { return os.Remove(a) },
		func(a, b string) error { return os.WriteFile(a, must.Get(os.ReadFile(b)), 0) },
		func(a, _ string) error {
			return os.WriteFile(a, bytes.ReplaceAll(must.Get(os.ReadFile(a)), []byte("w"), []byte("v")), 0)
		},
	} {
		got, err := read(t.Context(), l, 100, func() {
			if copies := must.Get(filepath.Glob(filepath.Join(dir, "*", "0", "*.copy"))); len(copies) == 2 {
				must.Get(0, errors.Join(harm(copies[0], copies[1]), backdate(copies[0])))
			}
		})
		if err != nil || !bytes.Equal(got, want) {
			t.Errorf("harm %d: %v, or other bytes", i, err)
		}
	}
}

// backdate makes up for file times that are coarser than the steps of a test.
func backdate(path string) error {
	if err := os.Chtimes(path, time.Time{}, time.Unix(0, 0)); !errors.Is(err, os.ErrNotExist) {
		return err
	}
	return nil
}

func bytesOf(t *testing.T, l *Loader, r protocol.Request) (sent []byte, err error) {
	err = l.Stream(t.Context(), r, sinkFunc(func(b Batch) error {
		sent = append(append(sent, b.Header...), b.Body...)
		b.Release()
		return nil
	}))
	return sent, err
}

func TestTheDiskAndOtherStreamsNeverChangeAByte(t *testing.T) {
	const window = 6 << 10
	plain, _ := newDataset(t, 40, 20)
	packed, _ := newStoredAs(t, 40, 20, "zstd", 2*window)
	roomy, tight := newLoader(t, plain, 1<<30), newLoader(t, packed, 64<<10)
	var streams errgroup.Group
	for i := range 12 {
		r := protocol.Request{Dataset: "d", Epoch: uint64(i / 4), Shards: 4, Shard: i % 4, BatchSize: 7, ShuffleWindow: window, Remainder: protocol.Mask}
		streams.Go(func() error {
			got, err := bytesOf(t, tight, r)
			if err == nil && !bytes.Equal(got, must.Get(bytesOf(t, roomy, r))) {
				return fmt.Errorf("stream %d differs", i)
			}
			return err
		})
	}
	if err := streams.Wait(); err != nil {
		t.Error(err)
	}
	for remedy, r := range map[string]protocol.Request{
		"at most 6144":       {Dataset: "d", BatchSize: 7, ShuffleWindow: window + 1},
		`lower "batch_size"`: {Dataset: "d", BatchSize: 200, ShuffleWindow: window},
	} {
		if _, err := tight.Plan(t.Context(), r); !errors.Is(err, fault.TooLarge) || !strings.Contains(err.Error(), remedy) {
			t.Errorf("%+v gave %v", r, err)
		}
	}
}
