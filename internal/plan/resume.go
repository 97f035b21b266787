package plan

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/plan/order"
	"github.com/flightsrv/flightsrv/protocol"
)

// A resume point records the request that it was saved with, so that a different one is refused.
// Users store resume points, so the text of that record must never change.

// idPrefix is how many characters of each id a mix's resume point keeps.
const idPrefix = 16

const wasEdited = "it is not the value that a batch carried; pass that on unchanged"

func badResume(format string, args ...any) error {
	return fault.Invalid.Errorf("%s does not fit this request: %s", fault.Option("resume"), fault.Textf(format, args...))
}

// setStart sets the resume point, and makes the checks that need no rows.
func (p *Plan) setStart() error {
	r := p.Request
	ids := []string{r.Dataset}
	if r.Mix != nil {
		ids = nil
		for _, s := range r.Mix {
			ids = append(ids, s.Dataset[:idPrefix])
		}
	}
	p.start = protocol.Resume{Dataset: strings.Join(ids, ","), Epoch: r.Epoch, Seed: r.Seed}
	if p.lanes > 0 {
		p.start.Version, p.start.Replicas = r.Order, r.Replicas
	}
	saved := r.Resume
	switch {
	case saved == nil:
		return nil
	case saved.Dataset == "" || saved.Order == "" || saved.Step < 0 || saved.Step > saved.Position:
		return badResume(wasEdited)
	case saved.Dataset != p.start.Dataset && saved.Mix != nil:
		return badResume(`it was saved on another mix; to go on, ask for a "mix" of the datasets %.5000s, in that order`, strings.ReplaceAll(strconv.Quote(saved.Dataset), ",", `", "`))
	case saved.Dataset != p.start.Dataset:
		return badResume(`it was saved on another dataset than %q now stands for; to go on, ask for "dataset": %.64q`, p.Sources[0].Asked.Dataset, saved.Dataset)
	case (saved.Mix == nil) != (r.Mix == nil):
		return badResume(wasEdited)
	case saved.Epoch != r.Epoch:
		return badResume("it was saved in %s %d, not %d; ask for that epoch, or leave it out", fault.Option("epoch"), saved.Epoch, r.Epoch)
	case saved.Seed != r.Seed:
		return badResume("it was saved with %s %d, not %d; ask for that seed, or leave it out", fault.Option("seed"), saved.Seed, r.Seed)
	}
	p.start = *saved
	return nil
}

// checkOrder names the order, and compares that with the resume point. With the same seed and
// epoch, two requests have the same name exactly when they have the same order.
func (p *Plan) checkOrder(chosen int64) error {
	shuffle, keys := "global", stageKeys(p.Request)
	if !*p.Request.Shuffle {
		shuffle = "stored"
	} else if slices.ContainsFunc(p.Sources, func(s *Source) bool { return p.shuffle(s).Window > 0 }) {
		shuffle = fmt.Sprintf("window %d", p.Request.ShuffleWindow)
	}
	if p.length != chosen {
		keys["epoch_length"] = fmt.Sprint(p.length)
	}
	if m := p.Request.MaxTokens; m != nil {
		for i, column := range m.Columns() {
			if longest, ok := p.output.Truncated[column]; ok {
				keys["max_tokens"] = digest(fmt.Sprintln(keys["max_tokens"], i, longest))
			}
		}
	}
	name := shuffle
	for _, key := range slices.Sorted(maps.Keys(keys)) {
		name += "; " + key + " " + keys[key]
	}
	p.start.Order = cmp.Or(p.start.Order, name)
	if p.start.Order == name {
		return nil
	}

	saved := strings.Split(p.start.Order, "; ")
	if saved[0] != shuffle {
		return badResume("it was saved in the order %.64q, not %q; give %s and %s as they were", saved[0], shuffle, fault.Option("shuffle"), fault.Option("shuffle_window"))
	}
	for _, stage := range saved[1:] {
		key, was, _ := strings.Cut(stage, " ")
		switch {
		case keys[key] == was:
			delete(keys, key)
		case key == "epoch_length":
			return badResume("it was saved with the %s %.20s; ask for that", fault.Option(key), was)
		case key == "max_tokens":
			return badResume(`it was saved with another %s, which depends on the "multiple" and "max_length" of %s; give both as they were, or start the epoch afresh`, fault.Option(key), fault.Option("pad"))
		default:
			return badResume("it was saved with another %.20q; give that as it was, or start the epoch afresh", key)
		}
	}
	return badResume("it was saved without %q; leave that out, or start the epoch afresh", strings.Join(slices.Sorted(maps.Keys(keys)), ", "))
}

// stageKeys returns a digest of each key of the request that chooses or groups rows.
func stageKeys(r protocol.Request) map[string]string {
	keys := make(map[string]string)
	add := func(key string, parts ...any) {
		var text []byte
		for _, part := range parts {
			text = fmt.Appendln(text, part)
		}
		keys[key] = digest(string(text))
	}
	if n := r.NGram; n != nil {
		add("ngram", n.Length, max(n.Stride, 1), digest(n.Group), digest(n.Time), math.Float64bits(*cmp.Or(n.MaxGap, new(0.0))))
	}
	if r.Split != nil {
		add("split", splitParts(r.Split)...)
	}
	if r.RowGroups != nil {
		add("row_groups", r.RowGroups)
	}
	if r.Rows != nil {
		add("rows", r.Rows)
	}
	for key, text := range map[string]string{"filter": r.Filter, "balance": r.Balance, "weights": r.Weights} {
		if text != "" {
			keys[key] = digest(text)
		}
	}
	if r.Mix != nil {
		var filters []any
		for _, s := range r.Mix {
			filters = append(append(filters, digest(s.Filter)), splitParts(s.Split)...)
		}
		add("mix", filters...)
	}
	if pack := r.Pack; pack != nil {
		add("pack", digest(pack.Column), pack.Length, pack.Cut)
	}
	if m := r.MaxTokens; m != nil {
		parts := []any{digest(m.Column), m.Budget, m.Multiple}
		for _, name := range m.With {
			parts = append(parts, digest(name))
		}
		add("max_tokens", parts...)
	}
	return keys
}

func splitParts(s *protocol.Split) (parts []any) {
	for ; s != nil; s = s.Within {
		parts = append(parts, digest(s.Column), s.Index)
		for _, fraction := range s.Fractions {
			parts = append(parts, math.Float64bits(fraction))
		}
	}
	return parts
}

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return fmt.Sprintf("%x", sum[:12])
}

// checkPhase keeps an edited resume point from pointing outside the mix.
func (p *Plan) checkPhase(saved protocol.Phase) error {
	if len(saved.Taken) != len(p.Sources) || len(saved.Shares) != len(p.Sources) || saved.Position < 0 || saved.Position > min(p.start.Position, 1<<62) || slices.Max(saved.Shares) <= 0 {
		return badResume(wasEdited)
	}
	length := p.draws(saved.Shares)
	if p.start.Equal { // the epoch may have been extended
		length = order.MaxRows
	}
	var drawn int64
	for i, taken := range saved.Taken {
		share := saved.Shares[i]
		if taken < 0 || taken >= length-drawn || share < 0 || share > order.MaxShare || (share+taken > 0 && p.Sources[i].chosen.Len == 0) {
			return badResume(wasEdited)
		}
		drawn += taken
	}
	if isGrouped := p.grouping().Size > 0 && !p.groupsTiles(); (drawn == 0) != (saved.Position == 0) || (!isGrouped && drawn != saved.Position) {
		return badResume(wasEdited)
	}
	return nil
}

// Metadata returns the metadata of a step's batch, with the resume point that follows it.
func (p *Plan) Metadata(step int64) protocol.BatchMetadata {
	next := p.start
	next.Position, next.Step = p.Epoch.After(step), p.start.Step+step+1
	if p.Request.Mix != nil {
		next.Mix = p.Epoch.PhaseAt(next.Position)
	}
	filler, genuine := p.Epoch.Filler(step)
	return protocol.BatchMetadata{Step: p.start.Step + step, Resume: next, Filler: filler, Genuine: genuine}
}
