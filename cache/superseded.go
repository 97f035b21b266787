package cache

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/flightsrv/flightsrv/internal/storage"
	"github.com/flightsrv/flightsrv/protocol"
)

// A dataset is superseded if it has no name, and either a name has moved on from it, or its source has
// since given a newer dataset under the same options. The first leaves a mark, and origins show the second.

// OpenedLife is how long a superseded dataset that was never streamed stays after a program has opened it.
// A trainer may open its validation set days before it first reads it.
const OpenedLife = 7 * 24 * time.Hour

// dropSuperseded drops the superseded datasets that were never streamed, and those that are older than the policy allows.
func (p *deletePlan) dropSuperseded(byUse []*datasetState, policy Policy) {
	for _, d := range byUse {
		if d.superseded.IsZero() || p.dropped[d.id] {
			continue
		}
		isOld := policy.Superseded != nil && p.now.Sub(latest(d.superseded, d.used, d.opened)) >= *policy.Superseded
		switch why := d.protection(p.now, policy.Grace); {
		case why == "" && (isOld || (d.unstreamed && p.now.Sub(d.opened) >= OpenedLife)):
			p.drop(d, protocol.Superseded)
		case isOld:
			p.keep(d.entry(why))
		}
	}
}

// version is what a dataset's origin says of its place among the versions of a source.
type version struct {
	source string // a hash of the source and the options; empty if it was not converted from files or a query
	made   time.Time
}

func parseVersion(data []byte) version {
	var o protocol.Origin
	if json.Unmarshal(data, &o) != nil || len(o.Sources) == 0 || o.Map != nil || o.Pieces > 0 { // a client may have chosen which pieces
		return version{}
	}
	if slices.ContainsFunc(o.Sources, func(s string) bool { return strings.HasSuffix(s, storage.HiddenQuery) }) { // it may choose the file
		return version{}
	}
	same := protocol.Origin{Sources: o.Sources, Shapes: o.Shapes, DType: o.DType, Compression: o.Compression, Reading: o.Reading}
	same.QueryVersion = ""
	if slices.ContainsFunc(o.Sources, func(s string) bool { return !storage.IsRemote(s) }) {
		same.Host = o.Host
	}
	return version{hash(encode(same)), o.Time}
}

// listSuperseded returns when each superseded dataset became so.
func (c *Cache) listSuperseded(ctx context.Context, manifests map[string]storage.Entry, names namesByID) (map[ID]time.Time, error) {
	if !slices.ContainsFunc(idsOf(manifests), func(id ID) bool { return len(names[id]) == 0 }) {
		return nil, nil
	}
	uses, err := c.listUses(ctx)
	if err != nil {
		return nil, err
	}
	return c.findSuperseded(ctx, manifests, names, uses, make(map[ID]version))
}

// findSuperseded is listSuperseded for a caller that has listed the uses. It adds the origins that it reads to versions.
func (c *Cache) findSuperseded(ctx context.Context, manifests map[string]storage.Entry, names namesByID, uses map[ID]useTimes, versions map[ID]version) (map[ID]time.Time, error) {
	since, ids := make(map[ID]time.Time), idsOf(manifests)
	published := func(id ID) time.Time { return manifests[string(id)].Modified }
	var unmarked []ID
	for _, id := range ids {
		switch moved := uses[id][supersededSuffix]; {
		case len(names[id]) > 0:
		case moved.Before(published(id)): // there is no mark, or the dataset was deleted and made again
			unmarked = append(unmarked, id)
		default:
			since[id] = moved
		}
	}
	if len(unmarked) == 0 {
		return since, nil
	}

	unread := make(map[string]storage.Entry)
	for _, id := range ids {
		if _, known := versions[id]; !known {
			unread[string(id)] = storage.Entry{Name: originFile(id)}
		}
	}
	if err := c.loadEach(ctx, unread, func(id string, data []byte) { versions[ID(id)] = parseVersion(data) }); err != nil {
		return nil, err
	}
	bySource := make(map[string][]ID)
	for _, id := range ids {
		if source := versions[id].source; source != "" {
			bySource[source] = append(bySource[source], id)
		}
	}
	found := func(id ID) time.Time { return latest(published(id), uses[id][usedSuffix]) }
	for _, id := range unmarked {
		lastFound := found(id)
		for _, other := range bySource[versions[id].source] {
			isNewer := cmp.Or(versions[other].made.Compare(versions[id].made), published(other).Compare(published(id))) > 0
			at := published(other)
			if at.Before(lastFound) { // the source went back to the older dataset, and may have moved on again
				at = found(other)
			}
			if first, has := since[id]; isNewer && !at.Before(lastFound) && (!has || at.Before(first)) {
				since[id] = at
			}
		}
	}
	return since, nil
}

func latest(times ...time.Time) time.Time { return slices.MaxFunc(times, time.Time.Compare) }
