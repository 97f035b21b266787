// Command scalemodel makes a scale model of a huge dataset in a local cache. It lists the parts of a real dataset over
// and over, each time as a hard link with a hash of its own. So its batches are real, and no cache of parts or pages
// gains from the repetition. Only verify can tell that the hashes are made up.
package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"log"
	"math"
	"os"
	"path/filepath"

	"github.com/flightsrv/flightsrv/cache"
	"github.com/flightsrv/flightsrv/internal/sys/parallel"
	"github.com/flightsrv/flightsrv/protocol"
	"github.com/flightsrv/flightsrv/schema"
)

func main() {
	folder, from, name := flag.String("cache", "", "the cache's folder"), flag.String("from", "", "the real dataset"), flag.String("name", "", "the model's name")
	parts := flag.Int("parts", 0, "how many parts the model has, as a multiple of 8")
	unpaged := flag.Bool("unpaged", false, "write a manifest without pages, as earlier releases did")
	flag.Parse()
	ctx := context.Background()
	c, err := cache.Open(ctx, *folder, cache.Options{})
	if err != nil {
		log.Fatal(err)
	}
	if *unpaged {
		c.SetPaging(cache.Paging{Above: math.MaxInt})
	}
	original, err := load(ctx, c, *from)
	if err != nil {
		log.Fatal(err)
	}
	if err := publish(ctx, c, original, *parts, *name); err != nil {
		log.Fatal(err)
	}
}

func load(ctx context.Context, c *cache.Cache, reference string) (none cache.Manifest, _ error) {
	id, err := c.Resolve(ctx, reference)
	if err != nil {
		return none, err
	}
	d, err := c.Load(ctx, id)
	if err != nil {
		return none, err
	}
	return c.LoadManifest(ctx, d)
}

// partsOfUnit stands for source files of 2 GB.
const partsOfUnit = 8

// publish takes a conversion's steps: it reuses the units that exist, and saves the others. So a second call with a few
// more parts does the cache's work for a day's growth.
func publish(ctx context.Context, c *cache.Cache, original cache.Manifest, count int, name string) error {
	draft := c.NewDraft(ctx)
	defer draft.Discard()
	keys := make([]cache.Key, count/partsOfUnit)
	for i := range keys {
		keys[i] = cache.NewKey(fmt.Append(nil, "scale model ", i))
	}
	units, err := draft.Reuse(ctx, keys)
	if err != nil {
		return err
	}
	var missing []int
	var added []cache.Part
	for i := range units {
		if units[i].Parts != nil {
			continue
		}
		if units[i].Parts, err = link(c.Location(), original.Parts(), i*partsOfUnit); err != nil {
			return err
		}
		missing, added = append(missing, i), append(added, units[i].Parts...)
	}
	if err := draft.Share(ctx, added); err != nil {
		return err
	}
	err = parallel.Requests(ctx, len(missing), func(ctx context.Context, i int) error {
		return draft.SaveUnit(ctx, keys[missing[i]], units[missing[i]])
	})
	if err != nil {
		return err
	}
	parts := make([]cache.Part, 0, count)
	for _, u := range units {
		parts = append(parts, u.Parts...)
	}
	d, _, err := draft.Publish(ctx, scaled(original.Fields, float64(count)/float64(len(original.Parts()))), parts, protocol.Origin{})
	if err != nil {
		return err
	}
	return c.ApplyNaming(ctx, d.ID, cache.Naming{Name: name})
}

// scaled returns fields whose histograms count more rows.
func scaled(fields []schema.Field, factor float64) []schema.Field {
	fields = schema.Clone(fields)
	times := func(n int64) int64 { return int64(math.Ceil(float64(n) * factor)) }
	for _, f := range schema.All(fields) {
		for i := range f.Lengths {
			h := &f.Lengths[i]
			h.Sum = times(h.Sum)
			for bin, count := range h.Counts {
				h.Counts[bin] = times(count)
			}
		}
	}
	return fields
}

// link makes the parts of a unit, from the model's part with the index first.
func link(folder string, originals []cache.Part, first int) (parts []cache.Part, _ error) {
	path := func(p cache.Part) string { return filepath.Join(folder, "parts", p.FileName()) }
	for i := first; i < first+partsOfUnit; i++ {
		original := originals[i%len(originals)]
		p := original
		p.SHA256 = fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, p.SHA256, i)))
		if err := os.Link(path(original), path(p)); err != nil && !errors.Is(err, fs.ErrExist) {
			return nil, err
		}
		parts = append(parts, p)
	}
	return parts, nil
}
