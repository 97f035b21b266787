// Package parallel spreads independent jobs over goroutines.
package parallel

import (
	"context"
	"runtime"

	"golang.org/x/sync/errgroup"
)

// Each calls fn for 0 to n-1, with as many calls at a time as there are cores. It returns the first
// error, which cancels the other calls. A nil result means that every call was made.
func Each(ctx context.Context, n int, fn func(ctx context.Context, i int) error) error {
	return Limit(ctx, runtime.GOMAXPROCS(0), n, fn)
}

// RequestsAtOnce is how many calls may wait on a store at a time.
const RequestsAtOnce = 16

// Requests is Each, for calls that mostly wait on a store.
func Requests(ctx context.Context, n int, fn func(ctx context.Context, i int) error) error {
	return Limit(ctx, RequestsAtOnce, n, fn)
}

// Limit is Each, with at most atOnce calls at a time.
func Limit(ctx context.Context, atOnce, n int, fn func(ctx context.Context, i int) error) error {
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(atOnce)
	for i := 0; i < n && groupCtx.Err() == nil; i++ {
		group.Go(func() error { return fn(groupCtx, i) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return ctx.Err()
}
