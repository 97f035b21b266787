package cache

import (
	"cmp"
	"context"
	"errors"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/ui/display"
	"github.com/flightsrv/flightsrv/protocol"
)

// checkMove fails if a name would leave its dataset for one that looks like a broken export: one
// with no rows, or with other types although the options are the same. If the source is the same
// too, its columns and classes must also keep their places.
func (c *Cache) checkMove(ctx context.Context, wanted namePointer) error {
	held, err := c.readName(ctx, wanted.Name)
	if held == nil || held.ID == wanted.ID {
		return ignoreLost(err)
	}
	before, err := c.Load(ctx, held.ID)
	if err != nil || before.Rows == 0 {
		return ignoreLost(err)
	}
	after, err := c.Load(ctx, wanted.ID)
	if err != nil {
		return err
	}
	var change string
	if after.Rows == 0 {
		change = "there are no rows"
	} else if c.optionsOf(ctx, *held) == wanted.Options {
		change = typeChange(before.Fields, after.Fields)
		if len(held.Sources) > 0 && held.Sources[0] == cmp.Or(wanted.Sources...) {
			change = cmp.Or(change, orderChange(before.Fields, after.Fields))
		}
	}
	if change == "" {
		return nil
	}
	return fault.DataChanged.Errorf("the name %q stays with dataset %s, because in the new dataset %s %s; check the source, or pass --force to move the name",
		held.Name, display.ShortID(string(before.ID)), display.ShortID(string(after.ID)), change)
}

// ignoreLost drops the error of a name or a manifest that is damaged or gone. Moving the name repairs it.
func ignoreLost(err error) error {
	if errors.Is(err, fault.Damaged) || errors.Is(err, fault.NotFound) {
		return nil
	}
	return err
}

// optionsOf returns the digest of the options under which a name was last given. If the name has none,
// those of the dataset's first conversion stand in.
func (c *Cache) optionsOf(ctx context.Context, n namePointer) string {
	if n.Options != "" {
		return n.Options
	}
	var first protocol.Origin
	if o := c.origin(ctx, n.ID); o != nil {
		first = *o
	}
	return optionsDigest(first)
}

// optionsDigest hashes the options that can change a column.
func optionsDigest(o protocol.Origin) string {
	o.QueryVersion = ""
	return hash(encode(protocol.Origin{Shapes: o.Shapes, DType: o.DType, Reading: o.Reading}))
}
