package loader

import (
	"context"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/parallel"
)

// Preload does what makes a first epoch slower than later ones: it maps the dataset's parts, and
// reads and checks every page. It tells progress, from any goroutine, of each run of bytes.
func (l *Loader) Preload(ctx context.Context, reference string, progress func(bytes int64)) error {
	d, err := l.open(reference)
	if err != nil {
		return err
	}
	release, err := l.hold(d)
	if err != nil {
		return err
	}
	defer release()
	return parallel.Each(ctx, len(d.places), func(_ context.Context, i int) error {
		at := d.places[i]
		p, err := l.parts.acquire(d.Parts[at.part], d.layout, true)
		if err != nil {
			return err
		}
		defer p.release()
		if err := fault.Contain(func() error { return p.CheckBlock(at.block) }); err != nil {
			return err
		}
		progress(d.Parts[at.part].Blocks[at.block].Size)
		return nil
	})
}
