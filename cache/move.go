package cache

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/ui/display"
	"github.com/flightsrv/flightsrv/protocol"
	"github.com/flightsrv/flightsrv/schema"
)

// checkMove fails if a name would move to what looks like a broken export: a dataset with no rows, or
// with other types under the same options. If the source is also the same, the columns and classes
// must keep their order too.
func (c *Cache) checkMove(ctx context.Context, wanted namePointer) error {
	current, err := c.readName(ctx, wanted.Name)
	if current == nil || current.ID == wanted.ID {
		return ignoreLost(err)
	}
	before, err := c.Load(ctx, current.ID)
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
	} else if c.optionsOf(ctx, *current) == wanted.Options {
		change = typeChange(before.Fields, after.Fields)
		if len(current.Sources) > 0 && current.Sources[0] == cmp.Or(wanted.Sources...) {
			change = cmp.Or(change, orderChange(before.Fields, after.Fields))
		}
	}
	if change == "" {
		return nil
	}
	return fault.DataChanged.Errorf("the name %q stays with dataset %s, because in the new dataset %s %s; check the source, or pass %s to move the name",
		current.Name, display.ShortID(string(before.ID)), display.ShortID(string(after.ID)), change, fault.Option("force", true))
}

// ignoreLost drops the error of a name or a manifest that is damaged or gone. Moving the name repairs it.
func ignoreLost(err error) error {
	if errors.Is(err, fault.Damaged) || errors.Is(err, fault.NotFound) {
		return nil
	}
	return err
}

// optionsOf returns the digest of the options under which a name was last set. If the name's file has
// none, it returns that of the dataset's first conversion.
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

// typeChange describes the first field that both datasets have, and whose dtype or rank differs. It is empty
// if there is none. A field that had only nulls may take any type.
func typeChange(before, after []schema.Field) string {
	plain := func(d schema.DType) string { return strings.TrimPrefix(string(d), "large_") }
	now := byPath(after)
	for path, f := range schema.All(before) {
		next := now[path.Key()]
		if next != nil && f.DType != schema.Null && (plain(f.DType) != plain(next.DType) || len(f.Shape) != len(next.Shape)) {
			return fmt.Sprintf("column %q is %s, not %s", path, next.TypeName(), f.TypeName())
		}
	}
	return ""
}

// orderChange describes the first column that is lost or moved, or the first class that is renumbered.
// It is empty if there is none. New columns, and new classes at the end, do not count.
func orderChange(before, after []schema.Field) string {
	now := byPath(after)
	for path, f := range schema.All(before) {
		next := now[path.Key()]
		if next == nil {
			return fmt.Sprintf("column %q is missing", path)
		}
		for i, class := range f.Classes[:min(len(f.Classes), len(next.Classes))] {
			if next.Classes[i] != class {
				return fmt.Sprintf("class %d of column %q is %q, not %q", i, path, next.Classes[i], class)
			}
		}
	}
	places := make(map[string]int, len(after))
	for i, f := range after {
		places[f.Name] = i
	}
	for i := 1; i < len(before); i++ { // features are concatenated in this order
		if name, previous := before[i].Name, before[i-1].Name; places[name] < places[previous] {
			return fmt.Sprintf("column %q comes before %q, not after it", name, previous)
		}
	}
	return ""
}

func byPath(fields []schema.Field) map[string]*schema.Field {
	found := make(map[string]*schema.Field)
	for path, f := range schema.All(fields) {
		found[path.Key()] = f
	}
	return found
}
