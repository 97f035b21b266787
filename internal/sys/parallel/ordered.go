package parallel

import (
	"sync"
	"sync/atomic"
)

// Ordered calls fn for 0 to n-1, on the caller's goroutine and up to workers-1 others. It returns the error of the
// lowest index, as a loop would, however the calls are timed. After an error, it starts no more calls.
func Ordered(workers, n int, fn func(i int) error) error {
	var next atomic.Int64
	errs := make([]error, n)
	work := func() {
		for i := int(next.Add(1)) - 1; i < n; i = int(next.Add(1)) - 1 {
			if errs[i] = fn(i); errs[i] != nil {
				next.Store(int64(n))
			}
		}
	}
	var others sync.WaitGroup
	for range min(workers, n) - 1 {
		others.Go(work)
	}
	work()
	others.Wait()
	for _, err := range errs {
		if err != nil {
			return err
		}
	}
	return nil
}
