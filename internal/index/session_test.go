package index

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"testing"
	"time"
)

func TestASessionTakesMoreEntriesThanItHolds(t *testing.T) {
	x := New(t.TempDir(), slog.New(slog.DiscardHandler))
	const stored = 3 * maxSeeks
	value := func(i int) string { return fmt.Sprint(i, strings.Repeat("v", 3*maxPending/stored)) }
	s := x.NewSession()
	for i := range stored {
		s.Add(fmt.Sprint("key ", i), []byte(value(i)))
	}
	s.Flush()
	for _, n := range []int{maxSeeks, 4 * stored} { // by seeks, and by a scan; each key is sought twice
		times := make([]int, n)
		x.Find(n, func(i int) string { return fmt.Sprint("key ", i/2) }, func(i int, found []byte) {
			if times[i]++; string(found) != value(i/2) {
				t.Errorf("key %d has %.20q", i/2, found)
			}
		})
		for i := range n {
			if want := min(1, max(0, stored-i/2)); times[i] != want {
				t.Fatalf("of %d keys, number %d was found %d times", n, i, times[i])
			}
		}
	}

	tables := bulkTables(x.dir)
	long := time.Now().Add(-lifetime - time.Hour)
	if err := errors.Join(os.Truncate(tables[0].path, 1000), os.Chtimes(tables[1].path, long, long)); err != nil {
		t.Fatal(err)
	}
	found := 0
	x.Find(stored, func(i int) string { return fmt.Sprint("key ", i) }, func(int, []byte) { found++ })
	if removeExpiredBulk(x.dir); found == 0 || found > stored-stored/4 || len(bulkTables(x.dir)) != len(tables)-1 {
		t.Errorf("with a damaged and an expired table, %d keys were found, and %d of %d tables stay", found, len(bulkTables(x.dir)), len(tables))
	}
}
