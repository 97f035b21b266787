package cache

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/ui/display"
	"github.com/flightsrv/flightsrv/protocol"
	"github.com/flightsrv/flightsrv/schema"
)

// Naming says how to name and pin a dataset. The zero Naming does neither.
type Naming struct {
	Name    string
	Sources []string // what was converted under the name; none for an upload
	Default bool     // the name comes from the first source, so no other source may take it
	Pin     bool     // pin whatever the name points at, or the dataset itself if there is no name

	Options protocol.Origin // the options that the dataset was converted with; only Shapes, DType and Reading are used
	Force   bool            // move the name even to an empty dataset, or to other columns under the same options
}

// ApplyNaming names and pins a dataset, and cancels its pending deletion, if any. It writes only what
// changes, so repeating it works on a read-only cache.
func (c *Cache) ApplyNaming(ctx context.Context, id ID, naming Naming) error {
	if naming.Name == "" && naming.Pin {
		return c.Pin(ctx, id)
	}
	if err := c.restoreRemoved(ctx, id); err != nil || naming.Name == "" {
		return err
	}
	n := naming.pointerTo(id)
	if !naming.Force {
		if err := c.checkMove(ctx, n); err != nil {
			return cmp.Or(c.CheckNaming(ctx, id, naming), err) // Force would not help if the name is another source's
		}
	}
	if naming.Default {
		return c.setDefaultName(ctx, n)
	}
	return c.setName(ctx, n)
}

// CheckNaming fails if the name is taken. The id is empty if it is not known yet.
func (c *Cache) CheckNaming(ctx context.Context, id ID, naming Naming) (err error) {
	if naming.Default {
		_, err = c.checkOwner(ctx, naming.pointerTo(id))
	}
	return err
}

func (naming Naming) pointerTo(id ID) namePointer {
	return namePointer{Name: naming.Name, ID: id, Sources: naming.Sources, Options: optionsDigest(naming.Options), Pinned: naming.Pin}
}

// checkOwner returns the current pointer of a default name, or nil. It fails if another source owns the name.
func (c *Cache) checkOwner(ctx context.Context, wanted namePointer) (*namePointer, error) {
	current, err := c.readNameAndPin(ctx, wanted.Name)
	if err != nil || current == nil || current.ID == wanted.ID {
		return current, err
	}
	owner := "an upload"
	if len(current.Sources) > 0 {
		// Only the first source, which gave the name, counts: a shell's glob may add others.
		if current.Sources[0] == cmp.Or(wanted.Sources...) {
			return current, nil
		}
		owner = fmt.Sprintf("the source %q", current.Sources[0])
	}
	return nil, fault.NameTaken.Errorf("the name %q belongs to %s; pass %s with another name, or with this one to move it", current.Name, owner, fault.Option("name"))
}

// setDefaultName is setName, for a default name.
func (c *Cache) setDefaultName(ctx context.Context, n namePointer) error {
	current, err := c.checkOwner(ctx, n)
	if err == nil && current == nil {
		create := func() error { return c.store.Create(ctx, nameFile(n.Name), encodeChecked(nameHash(n.Name), n)) }
		if err := c.writeName(ctx, n, create); !errors.Is(err, fs.ErrExist) {
			return err
		}
		current, err = c.checkOwner(ctx, n) // another process was quicker
	}
	switch {
	case err != nil, current == nil:
		return err
	case current.ID != n.ID, cmp.Or(current.Sources...) == cmp.Or(n.Sources...) && c.optionsOf(ctx, *current) != n.Options:
		n.isVariant = c.optionsOf(ctx, *current) != n.Options
		return c.setName(ctx, n)
	case n.Pinned: // pin it, but keep its sources
		current.Options, current.Pinned = c.optionsOf(ctx, *current), true
		return c.setName(ctx, *current)
	}
	return nil
}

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
	if o := c.Origin(ctx, n.ID); o != nil {
		first = *o
	}
	return optionsDigest(first)
}

// optionsDigest hashes the options that can change a column.
func optionsDigest(o protocol.Origin) string {
	o.QueryVersion, o.Version = "", ""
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
