package cache

import (
	"context"
	"strings"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/outage"
	"github.com/flightsrv/flightsrv/internal/storage"
)

// A saved plan is what a pass over a dataset's rows found. It only saves time, so nothing here fails: a file that
// cannot be read counts as missing.

const plansDir = "plans/"

// PlanKey names a saved plan.
type PlanKey struct {
	Dataset ID
	Key     Key
}

// NewPlanKey takes a text that has everything else that the plan depends on.
func NewPlanKey(dataset ID, inputs string) PlanKey {
	return PlanKey{dataset, Key(hash([]byte("flightsrv plan " + string(dataset) + " " + inputs)))}
}

func (k PlanKey) stem() string { return string(k.Dataset) + "." + string(k.Key) }

// LoadPlan decodes a saved plan into value, and reports whether it was there and undamaged.
func (c *Cache) LoadPlan(ctx context.Context, k PlanKey, value any) bool {
	data, found, err := c.loadIfExists(ctx, plansDir+k.stem())
	c.notePlanError(ctx, "a saved plan cannot be read, so it is worked out again", err)
	return found && decodeChecked(k.stem(), data, value)
}

// SavePlan stores a value as JSON, and reports whether it could. The caller holds the dataset.
func (c *Cache) SavePlan(ctx context.Context, k PlanKey, value any) bool {
	err := c.store.Save(outage.WithPatience(ctx, nil), plansDir+k.stem(), encodeChecked(k.stem(), value))
	c.notePlanError(ctx, "a plan cannot be saved, so later starts will work it out again", err)
	return err == nil
}

// RemovePlans deletes saved plans, which need not exist.
func (c *Cache) RemovePlans(ctx context.Context, keys []PlanKey) {
	var files []string
	for _, k := range keys {
		files = append(files, plansDir+k.stem())
	}
	c.notePlanError(ctx, "the shares of a finished plan cannot be deleted", c.store.RemoveNoSync(outage.WithPatience(ctx, nil), files...))
}

// LogPlanProgress tells the operator why a request is taking long.
func (c *Cache) LogPlanProgress(dataset ID, done, shares int) {
	c.log.Info("reading a dataset once, to plan its epochs", "id", dataset, "percent", 100*done/shares)
}

func (c *Cache) notePlanError(ctx context.Context, message string, err error) {
	if err != nil && ctx.Err() == nil && !fault.IsDenied(err) {
		c.log.Warn(message, "error", err)
	}
}

// listPlans returns the files of each dataset's saved plans.
func (c *Cache) listPlans(ctx context.Context) (map[ID][]storage.Entry, error) {
	entries, err := c.store.List(ctx, plansDir)
	plans := make(map[ID][]storage.Entry)
	for _, e := range entries {
		if id, key, _ := strings.Cut(e.Name[len(plansDir):], "."); isHash(id) && isHash(key) {
			plans[ID(id)] = append(plans[ID(id)], e)
		}
	}
	return plans, err
}
