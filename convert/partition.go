package convert

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/flightsrv/flightsrv/cache"
	"github.com/flightsrv/flightsrv/internal/column/vector"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/part"
	"github.com/flightsrv/flightsrv/protocol"
	"github.com/flightsrv/flightsrv/schema"
	"github.com/flightsrv/flightsrv/shapeinfer"
)

// partition is saved as the notes of a unit in a multipart draft. It holds all that is needed to publish
// the unit, so the caller passes only a receipt.
type partition struct {
	result
	Index  int                     `json:"index"`
	Recipe cache.Key               `json:"recipe"` // a hash of its types and the options
	Fields []schema.Field          `json:"fields"` // as in a conversion
	Shapes map[string]schema.Shape `json:"shapes"`
}

// noIndex marks a summary of all partitions, which has no parts.
const noIndex = -1

func (o Options) recipe(fields []schema.Field) cache.Key {
	return o.key("partition", hashFields(fields))
}

// Partition converts a stream of batches into a multipart draft, and publishes nothing. It may be done
// any number of times for one index: only the receipt that is given to Commit counts.
func (c *Converter) Partition(ctx context.Context, multi cache.MultipartDraft, index int, r array.RecordReader, o Options) (receipt cache.Key, _ error) {
	if index < 0 {
		return "", fault.Invalid.Errorf("the partition is %d; number them from 0", index)
	}
	o, conv, err := c.newUpload(ctx, r, o)
	if err != nil {
		return "", err
	}
	// There is no timeout: a cluster may have more tasks than slots, and no task depends on another.
	if err := c.uploads.Acquire(ctx, 1); err != nil {
		return "", err
	}
	defer c.uploads.Release(1)

	draft := c.cache.NewDraft(ctx)
	defer draft.Discard()
	all, err := c.write(ctx, draft, conv)
	if err != nil {
		return "", fmt.Errorf("partition %d: %w", index, err)
	}
	return partition{all, index, o.recipe(conv.fields), conv.fields, conv.shapes}.addTo(ctx, multi, draft)
}

func (p partition) addTo(ctx context.Context, multi cache.MultipartDraft, draft *cache.Draft) (cache.Key, error) {
	notes, err := json.Marshal(p)
	if err != nil {
		return "", err
	}
	return multi.AddUnit(ctx, draft, cache.Unit{Parts: p.parts, Notes: notes})
}

// loadPartitions returns at least one partition, and the shape rules of the first.
func loadPartitions(ctx context.Context, multi cache.MultipartDraft, draft *cache.Draft, receipts []cache.Key) ([]partition, *shapeinfer.Rules, error) {
	if len(receipts) == 0 {
		return nil, nil, fault.Invalid.Errorf("there is no receipt; for a dataset of no rows, upload one partition of none")
	}
	units, err := multi.Units(ctx, draft, receipts)
	if err != nil {
		return nil, nil, err
	}
	partitions := make([]partition, len(units))
	for i, u := range units {
		p := &partitions[i]
		if err := json.Unmarshal(u.Notes, p); err != nil {
			return nil, nil, fmt.Errorf("receipt %s is of another release; run one release on all servers: %w", receipts[i], err)
		}
		p.parts = u.Parts
		p.CellStats.setPath(fmt.Sprint("partition ", p.Index))
	}
	rules, err := shapeinfer.NewRules(partitions[0].Fields, partitions[0].Shapes)
	return partitions, rules, err
}

// Commit publishes the partitions of a multipart draft, unless some have to be rewritten first. It takes
// a receipt for each partition in order, or "" for one that has no rows. It may be repeated until the draft ends.
func (c *Converter) Commit(ctx context.Context, multi cache.MultipartDraft, receipts []string, o Options) (answer protocol.Published, _ error) {
	request := c.names.next()
	o, err := c.uploadOptions(ctx, o)
	if err != nil {
		return answer, err
	}
	var keys []cache.Key
	var indexes []int
	for i, receipt := range receipts {
		if receipt != "" {
			keys, indexes = append(keys, cache.Key(receipt)), append(indexes, i)
		}
	}
	draft := c.cache.NewDraft(ctx)
	defer draft.Discard()
	partitions, rules, err := loadPartitions(ctx, multi, draft, keys)
	if err != nil {
		return answer, err
	}
	all, err := merge(partitions, indexes, o.recipe(partitions[0].Fields))
	if err != nil {
		return answer, err
	}

	all.Storages = storages(rules.Fields(&all.Summary))
	for _, p := range partitions {
		if len(p.parts) > 0 && !slices.Equal(p.Storages, all.Storages) {
			answer.Rewrite = append(answer.Rewrite, p.Index)
		}
	}
	if answer.Rewrite != nil {
		like, err := partition{result: result{Summary: all.Summary}, Index: noIndex, Recipe: partitions[0].Recipe}.addTo(ctx, multi, draft)
		answer.Like = string(like)
		return answer, err
	}
	conv := &conversion{rules: rules, compression: o.compression(), warn: o.warn}
	description, err := c.publishUpload(ctx, request, draft, conv, all, o)
	return protocol.Published{Dataset: &description}, err
}

// merge adds up the partitions. It fails unless they are in order, and were all converted alike.
func merge(partitions []partition, indexes []int, recipe cache.Key) (all result, _ error) {
	for i, p := range partitions {
		if p.Index != indexes[i] {
			return all, fault.Invalid.Errorf("receipt %d is of partition %d; give one for each partition, in their order", indexes[i], p.Index)
		} else if p.Recipe != recipe {
			return all, fault.Invalid.Errorf("partition %d was uploaded with other columns or options than the first, or than this commit has; give them all the same", p.Index)
		}
		all.add(p.result)
	}
	return all, nil
}

// Rewrite stores a partition in the storages that suit all the rows, given the Like of a Commit.
//
// It reads the partition's own parts. Uploading it again would be wrong: a source such as a random
// sample may then give other rows, which another partition holds too.
func (c *Converter) Rewrite(ctx context.Context, multi cache.MultipartDraft, receipt, like cache.Key) (cache.Key, error) {
	if err := c.uploads.Acquire(ctx, 1); err != nil {
		return "", err
	}
	defer c.uploads.Release(1)
	draft := c.cache.NewDraft(ctx)
	defer draft.Discard()
	both, rules, err := loadPartitions(ctx, multi, draft, []cache.Key{receipt, like})
	if err != nil {
		return "", err
	}
	p, all := both[0], both[1]
	if len(p.parts) == 0 || all.Index != noIndex || all.Recipe != p.Recipe {
		return "", fault.Invalid.Errorf(`a rewrite takes the receipt of a partition that a commit has listed, and that commit's "like"`)
	}
	all.Summary.Merge(&p.Summary) // so that the storages suit these rows, whatever the caller has passed
	stored, wanted := rules.Fields(&p.Summary), rules.Fields(&all.Summary)
	if len(p.Storages) != len(storages(stored)) {
		return "", fault.Damaged.Errorf("receipt %s does not fit its own columns; convert the source again", receipt)
	}
	rest := p.Storages // it may have been rewritten before
	for _, f := range schema.All(stored) {
		f.Storage, rest = rest[0], rest[1:]
	}

	w := &partWriter{draft: draft, layout: part.NewLayout(wanted), compression: p.parts[0].Compression}
	if err := fault.Recover(func() error { return c.copyParts(ctx, w, stored, p.parts) }); err != nil {
		return "", err
	}
	p.parts, p.Storages = w.parts, storages(wanted)
	return p.addTo(ctx, multi, draft)
}

func (c *Converter) copyParts(ctx context.Context, w *partWriter, fields []schema.Field, parts []cache.Part) error {
	err := c.readParts(ctx, fields, allColumns(fields), parts, nil, func(block []*vector.Vector) error {
		loadValues(block)
		return w.add(ctx, block)
	})
	if err != nil {
		return err
	}
	return w.end(ctx)
}

func loadValues(columns []*vector.Vector) {
	for _, column := range columns {
		for _, path := range column.Paths() {
			leaf := path[len(path)-1]
			size := leaf.Present() * leaf.Width
			if leaf.Kind == vector.Bytes {
				size = leaf.Lengths.Total
			}
			leaf.Values = make([]byte, size)
			leaf.LoadAt(leaf.Values, 0)
		}
	}
}
