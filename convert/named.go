package convert

import (
	"context"

	"github.com/flightsrv/flightsrv/internal/source"
)

// dropUnnamed leaves out the files that no row names, before they are hashed. A folder may hold far more than a
// table needs, as when all the splits share it.
func (c *Converter) dropUnnamed(ctx context.Context, in *input, o Options) error {
	in.downloads = &downloads{input: in, converter: c} // with no budget, it keeps nothing
	needed, err := c.builder(in, o).Needed(ctx)
	if err != nil {
		return err
	}
	var kept source.Listing
	for i, f := range in.Files {
		if needed[i] {
			kept.Files = append(kept.Files, f)
		}
	}
	in.downloads = nil
	in.setFiles(kept)
	return nil
}
