package plan

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/flightsrv/flightsrv/cache"
)

const testShares, testTotal = 6, 1 + 2 + 4 + 8 + 16 + 32

// replica stands for a process that makes a survey. Each share gives a bit of its own.
type replica struct {
	folder string
	before func(share int) error // may be nil

	mu       sync.Mutex
	computed []int
}

func (r *replica) run(ctx context.Context, inputs string) (int, error) {
	c, err := cache.Open(ctx, r.folder, cache.Options{DiskDir: r.folder})
	if err != nil {
		return 0, err
	}
	run := &surveyRun[int]{cache: c, dataset: cache.ID(strings.Repeat("a", 64)), saves: true, survey: survey[int]{
		inputs: inputs, shares: testShares, atOnce: 1,
		compute: func(_ context.Context, share int) (int, error) {
			if r.before != nil {
				if err := r.before(share); err != nil {
					return 0, err
				}
			}
			r.mu.Lock()
			defer r.mu.Unlock()
			r.computed = append(r.computed, share)
			return 1 << share, nil
		},
		merge: func(total *int, share int) error {
			*total += share
			return nil
		},
	}}
	if !run.loadResult(ctx) {
		err = run.finish(ctx)
	}
	return run.total, err
}

func checkRun(t *testing.T, folder, inputs string, want ...int) {
	t.Helper()
	r := &replica{folder: folder}
	if total, err := r.run(t.Context(), inputs); err != nil || total != testTotal || !slices.Equal(r.computed, want) {
		t.Fatalf("got %d and %v after computing %v, want %d after %v", total, err, r.computed, testTotal, want)
	}
}

func savedPlans(t *testing.T, folder string, want int) []string {
	t.Helper()
	files, err := filepath.Glob(filepath.Join(folder, "plans", "*"))
	if err != nil || len(files) != want {
		t.Fatalf("the cache has the plans %v, want %d: %v", files, want, err)
	}
	return files
}

func TestASurveyIsMadeOnceForItsInputs(t *testing.T) {
	folder := t.TempDir()
	checkRun(t, folder, "a", 0, 1, 2, 3, 4, 5)
	checkRun(t, folder, "a")
	file := savedPlans(t, folder, 1)[0]
	data, err := os.ReadFile(file)
	succeed(t, err, os.Remove(file), os.WriteFile(file, []byte(strings.Replace(string(data), "\n63", "\n62", 1)), 0o600))
	checkRun(t, folder, "a", 0, 1, 2, 3, 4, 5)
	checkRun(t, folder, "a")
	checkRun(t, folder, "b", 0, 1, 2, 3, 4, 5)
}

func TestAnInterruptedSurveyKeepsItsShares(t *testing.T) {
	folder, errDied := t.TempDir(), errors.New("died")
	r := &replica{folder: folder, before: func(share int) error {
		if share >= 4 {
			return errDied
		}
		return nil
	}}
	if _, err := r.run(t.Context(), "a"); !errors.Is(err, errDied) {
		t.Fatal(err)
	}
	savedPlans(t, folder, 4)
	checkRun(t, folder, "a", 4, 5)
	savedPlans(t, folder, 1)
}

func TestReplicasDivideASurvey(t *testing.T) {
	folder, began, passed := t.TempDir(), make(chan struct{}), make(chan struct{})
	// The first stays in share 0 until the second has reached the last share.
	first := &replica{folder: folder, before: func(share int) error {
		if share == 0 {
			close(began)
			<-passed
		}
		return nil
	}}
	second := &replica{folder: folder, before: func(share int) error {
		if share == testShares-1 {
			close(passed)
		}
		return nil
	}}
	var both errgroup.Group
	var totals [2]int
	for i, r := range []*replica{first, second} {
		both.Go(func() (err error) {
			totals[i], err = r.run(t.Context(), "a")
			return err
		})
		<-began
	}
	succeed(t, both.Wait())
	if totals != [2]int{testTotal, testTotal} || !slices.Equal(first.computed, []int{0}) || !slices.Equal(second.computed, []int{1, 2, 3, 4, 5}) {
		t.Fatalf("they got %v, after computing %v and %v", totals, first.computed, second.computed)
	}
	savedPlans(t, folder, 1)
}

func TestASurveyNeedsNoWritableCache(t *testing.T) {
	folder := t.TempDir()
	for _, name := range []string{"plans", "leases"} { // unlike permissions, this stops root too
		succeed(t, os.WriteFile(filepath.Join(folder, name), nil, 0o600))
	}
	checkRun(t, folder, "a", 0, 1, 2, 3, 4, 5)
	checkRun(t, folder, "a", 0, 1, 2, 3, 4, 5)
}
