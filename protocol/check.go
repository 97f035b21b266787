package protocol

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
)

// Limits on a request. They are not exported, so that a later release may raise them.
const (
	maxShards        = 1 << 16
	maxBatchSize     = math.MaxInt32
	maxEpochLength   = 1 << 53
	maxSources       = 256 // of a mix
	maxMixFilters    = 512 << 10
	maxTransforms    = 64
	maxJoins         = 16
	maxBudgetColumns = 64
	maxSplits        = 8 // within each other
)

// ParseRequest reads a ticket or a command, and checks all that does not depend on the dataset.
func ParseRequest(data []byte) (Request, error) {
	var r Request
	if err := Decode(data, &r); err != nil {
		return r, err
	}
	// In a Request zero means the default, but a zero that was written out is a mistake.
	var written struct {
		ShuffleWindow   *int64 `json:"shuffle_window"`
		Order, Replicas *int64
		Shards          *int64
		BatchSize       *int64 `json:"batch_size"`
		EpochLength     *int64 `json:"epoch_length"`
		Batches         struct{ Stride *int64 }
		NGram           struct{ Stride *int64 }
		MaxTokens       struct{ Multiple *int64 } `json:"max_tokens"`
		Rows            []*int64
		Split           *writtenSplit
		Mix             []struct {
			Weight *float64
			Split  *writtenSplit
		}
	}
	if err := json.Unmarshal(data, &written); err != nil {
		return r, err
	}
	for i, source := range written.Mix {
		if source.Weight == nil {
			return r, fmt.Errorf(`source %d of "mix" has no "weight"; give its share of the rows, such as 0.7`, i)
		} else if err := cmp.Or(source.Split.check(), r.Mix[i].Split.check()); err != nil {
			return r, fmt.Errorf(`source %d of "mix": %w`, i, err)
		}
	}
	if err := written.Split.check(); err != nil {
		return r, err
	} else if slices.Contains(written.Rows, nil) {
		return r, badOption("rows", `has a null; give each row's index`)
	}
	return r, errors.Join(
		checkRange("shuffle_window", written.ShuffleWindow, 1, math.MaxInt64),
		checkRange("order", written.Order, 1, LatestOrder),
		checkRange("replicas", written.Replicas, 1, maxShards),
		checkRange("shards", written.Shards, 1, maxShards),
		checkRange("batch_size", written.BatchSize, 1, maxBatchSize),
		checkRange("epoch_length", written.EpochLength, 1, maxEpochLength),
		checkRange("batches.start", &r.Batches.Start, 0, math.MaxInt64),
		checkRange("batches.stride", written.Batches.Stride, 1, math.MaxInt64),
		checkRange("batches.count", r.Batches.Count, 0, math.MaxInt64),
		checkRange("ngram.stride", written.NGram.Stride, 1, math.MaxInt32),
		checkRange("max_tokens.multiple", written.MaxTokens.Multiple, 1, math.MaxInt32),
		cmp.Or(r.check(), r.checkCombination(), r.checkMix(), r.NGram.check(), r.Split.check(), r.MaxTokens.check(), r.Pack.check(), r.checkColumns(), r.checkJoins()),
	)
}

// writtenSplit distinguishes an index of 0 from one that was left out.
type writtenSplit struct {
	Index  *int64
	Within *writtenSplit
}

func (s *writtenSplit) check() error {
	for depth := 1; s != nil; s, depth = s.Within, depth+1 {
		if s.Index == nil {
			return badOption("split", `has no "index"; say which of the "fractions" to keep, counting from 0`)
		} else if depth > maxSplits {
			return badOption("split", `has more than %d splits "within" each other; use fewer`, maxSplits)
		}
	}
	return nil
}

func (r Request) check() error {
	switch shards := max(r.Shards, 1); {
	case r.Dataset == "" && r.Mix == nil:
		return badOption("dataset", `is missing; give a dataset's name or id`)
	case r.Shard < 0 || r.Shard >= shards:
		return badOption("shard", "is %d, which is out of range: the %d shards count from 0", r.Shard, shards)
	case r.Resume != nil && r.Resume.Version > LatestOrder:
		return badOption("resume", "was saved in order %d, and this server knows orders up to %d; upgrade flightsrv", r.Resume.Version, LatestOrder)
	case r.Resume != nil && (r.Resume.Version < 0 || r.Resume.Replicas < 0 || r.Resume.Replicas > maxShards):
		return badOption("resume", "is not the value that a batch carried; pass that on unchanged")
	case r.Columns != nil && len(r.Columns) == 0:
		return badOption("columns", `is empty; name a column, or leave the key out to get them all`)
	case r.Rows != nil && r.Shuffle != nil && *r.Shuffle:
		return badOption("rows", `come in the order that you give; leave "shuffle" out`)
	}
	switch r.Remainder {
	case "", Repeat, Drop, Mask, Exact, Spread:
		return nil
	}
	return badOption("remainder", `is %q; use "spread", "repeat", "drop", "mask" or "exact"`, r.Remainder)
}

func (r Request) checkCombination() error {
	given := map[string]bool{
		"dataset": r.Dataset != "", "mix": r.Mix != nil, "balance": r.Balance != "", "weights": r.Weights != "",
		"mix_by": r.MixBy != "", "ngram": r.NGram != nil, "pack": r.Pack != nil, "max_tokens": r.MaxTokens != nil, "batch_size": r.BatchSize != 0,
		"rows": r.Rows != nil, "jagged": r.Jagged != nil, "row_groups": r.RowGroups != nil, "epoch_length": r.EpochLength != 0,
	}
	const bothDraw, asGiven = "each says how often a row is drawn", "rows by index come just as they are listed"
	const keepsOrder = "a row group keeps its rows, and their order"
	for _, clash := range [][3]string{
		{"dataset", "mix", "a mix names its own datasets"},
		{"balance", "weights", bothDraw},
		{"balance", "mix", bothDraw},
		{"weights", "mix", bothDraw},
		{"rows", "mix", asGiven},
		{"rows", "balance", asGiven},
		{"rows", "weights", asGiven},
		{"rows", "epoch_length", asGiven},
		{"rows", "pack", asGiven},
		{"rows", "max_tokens", asGiven},
		{"row_groups", "mix", keepsOrder},
		{"row_groups", "balance", keepsOrder},
		{"row_groups", "weights", keepsOrder},
		{"row_groups", "pack", keepsOrder},
		{"row_groups", "max_tokens", keepsOrder},
		{"jagged", "pack", "the filler of packed rows would count as ids"},
		{"pack", "max_tokens", "packed rows are all of one length, so batch_size sets a batch's tokens"},
		{"max_tokens", "batch_size", "the budget sets the rows in each batch"},
		{"ngram", "mix_by", "a window counts as one draw, whatever its rows hold"},
		{"ngram", "pack", "windows are all of one length already"},
		{"ngram", "max_tokens", "windows are all of one length, so batch_size sets a batch's tokens"},
	} {
		if given[clash[0]] && given[clash[1]] {
			return badOption(clash[0], "and %q cannot go together: %s; leave one out", clash[1], clash[2])
		}
	}
	return nil
}

func (r Request) checkMix() error {
	var sum float64
	filters := 0
	for i, source := range r.Mix {
		filters += len(r.Filter) + len(source.Filter)
		if sum += source.Weight; source.Dataset == "" {
			return fmt.Errorf(`source %d of "mix" has no "dataset"; give a dataset's name or id`, i)
		} else if source.Weight < 0 || math.IsInf(sum, 0) {
			return fmt.Errorf(`source %d of "mix" has the "weight" %g; give its share of the rows, such as 0.7`, i, source.Weight)
		}
	}
	switch {
	case r.MixBy != "" && r.Mix == nil:
		return badOption("mix_by", `says what the weights of a "mix" count, and there is none; leave it out`)
	case len(r.Mix) > maxSources:
		return badOption("mix", `has %d sources; it may have %d, so convert some of them as one dataset`, len(r.Mix), maxSources)
	case filters > maxMixFilters:
		return fmt.Errorf(`the filters of "mix" are over %d KiB long, with the request's own counted for each source; give the rows a column that marks them`, maxMixFilters>>10)
	case r.Mix != nil && sum == 0:
		return badOption("mix", `draws from no dataset; give at least one, with a "weight" above 0`)
	}
	return nil
}

func (n *NGram) check() error {
	switch {
	case n == nil:
		return nil
	case (n.Time == "") != (n.MaxGap == nil):
		return badOption("ngram", `takes "time" and "max_gap" together: a column, and the most by which neighbours may differ in it`)
	case n.MaxGap != nil && *n.MaxGap < 0:
		return badOption("ngram.max_gap", `is %g; it must be at least 0`, *n.MaxGap)
	}
	return checkSize("ngram.length", n.Length)
}

func (s *Split) check() error {
	if s == nil {
		return nil
	}
	var sum float64
	for _, fraction := range s.Fractions {
		sum += fraction
	}
	const rounding = 1e-6 // of float32
	if len(s.Fractions) == 0 || slices.Min(s.Fractions) < 0 || sum > 1+rounding {
		return badOption("split.fractions", `is %.6g; give the share of each part, such as [0.8, 0.2], adding up to at most 1`, s.Fractions)
	}
	return cmp.Or(checkColumnGiven("split.column", s.Column), checkRange("split.index", new(int64(s.Index)), 0, int64(len(s.Fractions)-1)), s.Within.check())
}

func (m *MaxTokens) check() error {
	if m == nil {
		return nil
	}
	if columns := m.Columns(); len(columns) > maxBudgetColumns || len(slices.Compact(slices.Sorted(slices.Values(columns)))) < len(columns) {
		return badOption("max_tokens", `takes up to %d columns; name each once`, maxBudgetColumns)
	}
	return cmp.Or(checkColumnGiven("max_tokens.column", m.Column), checkSize("max_tokens.budget", m.Budget))
}

func (p *Pack) check() error {
	switch {
	case p == nil:
		return nil
	case p.Cut && p.Truncate:
		return errors.New(`"pack.cut" and "pack.truncate" cannot go together: a sequence that is cut across rows keeps its end; leave one out`)
	}
	return cmp.Or(checkColumnGiven("pack.column", p.Column), checkSize("pack.length", p.Length))
}

func (r Request) checkColumns() error {
	if len(r.Transforms) > maxTransforms {
		return badOption("transforms", `has %d entries; it may have %d, and each may name many columns`, len(r.Transforms), maxTransforms)
	}
	for i, t := range r.Transforms {
		keys := []bool{t.Drop != nil, t.Rename != nil, t.Cast != nil, t.Reshape != nil, t.FillNulls != nil, t.AsBytes != nil, t.Encode != nil}
		if n := len(slices.DeleteFunc(keys, func(given bool) bool { return !given })); n != 1 {
			return fmt.Errorf(`entry %d of "transforms" has %d keys; give each entry one of drop, rename, cast, reshape, fill_nulls, encode and as_bytes, in the order to apply them`, i, n)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(r.Pad)) {
		switch pad := r.Pad[name]; {
		case pad.Truncate && !slices.ContainsFunc(slices.Concat(pad.Length, pad.MaxLength), func(n int) bool { return n != Dynamic }):
			return badOption("pad", `of %.200q has "truncate" but no "length" or "max_length"; give the length to truncate to`, name)
		case pad.Side != "" && pad.Side != Left && pad.Side != Right:
			return badOption("pad", `of %.200q has the "side" %.40q; use "left" or "right"`, name, pad.Side)
		}
	}
	return nil
}

func (r Request) checkJoins() error {
	if len(r.Concat)+len(r.Jagged) > maxJoins {
		return fmt.Errorf(`"concat" and "jagged" have %d entries; they may have %d, and each may name many columns`, len(r.Concat)+len(r.Jagged), maxJoins)
	}
	var err error
	for _, name := range slices.Sorted(maps.Keys(r.Concat)) {
		err = cmp.Or(err, checkJoin("concat", name, r.Concat[name].Columns))
	}
	for _, name := range slices.Sorted(maps.Keys(r.Jagged)) {
		err = cmp.Or(err, checkJoin("jagged", name, r.Jagged[name].Columns))
	}
	return err
}

func checkJoin(key, name string, columns []string) error {
	if name == "" || len(columns) == 0 {
		return badOption(key, `needs a name for the new column, and the columns to join, as in {"x": {"columns": ["a", "b"]}}`)
	}
	return nil
}

func checkColumnGiven(key, value string) error {
	if value == "" {
		return badOption(key, "is missing; name a column")
	}
	return nil
}

func checkSize(key string, value int) error {
	return checkRange(key, new(int64(value)), 1, math.MaxInt32)
}

func checkRange(key string, value *int64, low, high int64) error {
	switch {
	case value != nil && *value < low:
		return badOption(key, "is %d; it must be at least %d", *value, low)
	case value != nil && *value > high:
		return badOption(key, "is %d; it must be at most %d", *value, high)
	}
	return nil
}
