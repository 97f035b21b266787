package parallel_test

import (
	"errors"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/flightsrv/flightsrv/internal/sys/parallel"
)

func TestOrderedKeepsAllItsWorkersBusyAndNoMore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		started, finish := make(chan int, 20), make(chan struct{})
		go func() {
			_ = parallel.Ordered(8, 20, func(i int) error {
				started <- i
				<-finish
				return nil
			})
		}()
		synctest.Wait()
		atOnce := len(started)
		close(finish)
		if synctest.Wait(); atOnce != 8 || len(started) != 20 {
			t.Errorf("%d calls ran at once, and %d in all", atOnce, len(started))
		}
	})
}

func TestOrderedReturnsTheErrorOfTheLowestIndex(t *testing.T) {
	first := errors.New("first")
	var later sync.WaitGroup
	later.Add(1)
	err := parallel.Ordered(2, 100, func(i int) error {
		if i == 0 {
			later.Wait()
			return first
		}
		defer later.Done() // a second call would panic
		return fmt.Errorf("call %d", i)
	})
	if !errors.Is(err, first) {
		t.Errorf("got %v", err)
	}
}
