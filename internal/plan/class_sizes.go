package plan

import (
	"context"
	"encoding/hex"
	"encoding/json"
	"fmt"

	"github.com/flightsrv/flightsrv/internal/plan/rowstats"
)

// classSizes has the chosen rows of each class, by the bytes of its label.
type classSizes map[rowstats.Label]int64

// Footprint returns the bytes that the sizes take.
func (c classSizes) Footprint() (bytes int64) {
	for label := range c {
		bytes += label.Footprint()
	}
	return bytes
}

// MarshalJSON writes the labels in hex, since they need not be text.
func (c classSizes) MarshalJSON() ([]byte, error) {
	sizes := make(map[string]int64, len(c))
	for label, rows := range c {
		sizes[hex.EncodeToString([]byte(label))] = rows
	}
	return json.Marshal(sizes)
}

// UnmarshalJSON undoes MarshalJSON.
func (c *classSizes) UnmarshalJSON(data []byte) error {
	var sizes map[string]int64
	if err := json.Unmarshal(data, &sizes); err != nil {
		return err
	}
	*c = make(classSizes, len(sizes))
	for text, rows := range sizes {
		label, err := hex.DecodeString(text)
		if err != nil {
			return err
		}
		(*c)[rowstats.Label(label)] = rows
	}
	return nil
}

func (c *classSizes) add(label rowstats.Label, rows int64, reserve reserver) error {
	if *c == nil {
		*c = make(classSizes)
	}
	if (*c)[label] == 0 {
		if err := reserve(label.Footprint()); err != nil {
			return err
		}
	}
	(*c)[label] += rows
	return nil
}

// countClasses finds the size of each class of balance.
func (p *Plan) countClasses(ctx context.Context, t *tiler) (classSizes, error) {
	inputs := fmt.Sprintf("class sizes %s %q", t.source.chosenKey, p.Request.Balance)
	return getOrCompute(ctx, p.holder, inputs, func(reserve reserver) (classSizes, error) {
		w := &workspace{reserve: reserve}
		keep, _ := w.borrow()
		// The shares follow the tiles, so the key has to name those too.
		s := surveyTiles(t, inputs+t.tilingKey, w, func(ctx context.Context, index int, sizes *classSizes, reserve reserver) error {
			tile, err := t.open(ctx, index, reserve)
			if err != nil {
				return err
			}
			sampler, err := tile.sampler()
			for class := 0; err == nil && class < len(sampler.Labels); class++ {
				err = sizes.add(sampler.Labels[class], sampler.Sizes[class], reserve)
			}
			return err
		})
		s.merge = func(total *classSizes, share classSizes) error {
			for label, rows := range share {
				if err := total.add(label, rows, keep); err != nil {
					return err
				}
			}
			return nil
		}
		sizes, err := s.run(ctx, p.planner, t.source.Dataset)
		if err != nil {
			return nil, err
		}
		return sizes, reserve(max(sizes.Footprint()-w.reserved, 0)) // if they were loaded
	})
}
