// Package parallel spreads independent jobs over the cores.
package parallel

import (
	"context"
	"runtime"

	"golang.org/x/sync/errgroup"
)

// Each calls fn for 0 to n-1, one call for each core at a time. The first error cancels the
// rest, and is returned. A nil result means that every call was made.
func Each(ctx context.Context, n int, fn func(ctx context.Context, i int) error) error {
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i := 0; i < n && groupCtx.Err() == nil; i++ {
		group.Go(func() error { return fn(groupCtx, i) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return ctx.Err()
}
