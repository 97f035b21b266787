package transform

import (
	"maps"
	"slices"

	"github.com/flightsrv/flightsrv/protocol"
	"github.com/flightsrv/flightsrv/schema"
)

// A model's targets are filled with the label that PyTorch's and Transformers' losses ignore. A 0 would be learned.
const (
	labelsColumn = "labels"
	ignoredLabel = -100
)

// Other datasets have a column "labels" too, such as the classes of boxes. Only beside one of these is it a model's targets.
var modelInputs = []string{"input_ids", "input_features", "input_values", "tokens", "token_ids"}

// markLabels gives a model's targets their filler, unless they have one. Unsigned ones become int64, to hold it.
func (all outputColumns) markLabels(r protocol.Request) {
	i := slices.IndexFunc(all, func(c *outputColumn) bool { return c.Name == labelsColumn })
	if i < 0 {
		return
	}
	c := all[i]
	if c.Filler != nil || c.conflictErr != nil || c.packed || !c.DType.IsInteger() || len(c.Shape) != 1 || c.addedDims > 0 {
		return
	}
	isPerToken := r.Pack != nil && hasLabels(r.Pack.With)
	for pad := range maps.Values(r.Pad) {
		isPerToken = isPerToken || hasLabels(pad.With)
	}
	isFilled := !c.Shape.Static() || hasLabels(r.Pad)
	hasInput := slices.ContainsFunc(all, func(c *outputColumn) bool { return slices.Contains(modelInputs, c.Name) })
	if !isPerToken && (!isFilled || !hasInput) {
		return
	}
	if c.Filler = new(int64(ignoredLabel)); !c.DType.IsSigned() {
		c.widen(schema.Int64)
	}
}

func hasLabels[T any](columns map[string]T) bool {
	_, found := columns[labelsColumn]
	return found
}
