package plan

import (
	"context"

	"github.com/flightsrv/flightsrv/internal/plan/order"
	"github.com/flightsrv/flightsrv/internal/plan/rowstats"
)

// costRule turns a length into the tokens that it counts for. An empty row counts as 1, which limits a group's rows.
type costRule struct {
	least, most uint32
	multiple    int
}

func (r costRule) of(length uint32) uint32 {
	cost := min(max(length, r.least), r.most)
	if r.multiple > 1 {
		return uint32(order.RoundUp(int(cost), r.multiple))
	}
	return cost
}

// costRules returns a rule for each column of pack or max_tokens.
func (p *Plan) costRules() (rules []costRule) {
	m := p.Request.MaxTokens
	if m == nil {
		return []costRule{{1, p.servedLength(p.Request.Pack.Column), 1}}
	}
	for i, column := range m.Columns() {
		least := uint32(longestWithin(m)) // no cost may exceed the budget, even of a null row
		for _, s := range p.Sources {
			least = min(least, uint32(s.tokens[i].Min()))
		}
		rules = append(rules, costRule{least, p.servedLength(column), m.Multiple})
	}
	return rules
}

// setCosts gives a grouping its functions for the costs of rows.
func (p *Plan) setCosts(ctx context.Context, g *order.Grouping) error {
	lengths := make([][]*rowstats.Lengths, len(p.Sources)) // by source, and then by column
	for i, s := range p.Sources {
		for _, column := range s.tokens {
			scanned, err := p.lengths(ctx, s, column)
			if err != nil {
				return err
			}
			lengths[i] = append(lengths[i], scanned)
		}
	}
	rules := p.costRules()
	if len(lengths) == 1 {
		setCostsOfOne(g, rules, lengths[0])
		return nil
	}
	g.Columns = order.Columns{Len: len(rules), Costs: func(row uint32, into []uint32) {
		source := p.SourceOf(int64(row))
		for i, rule := range rules {
			into[i] = rule.of(lengths[source][i].At(int64(row) - p.Sources[source].First))
		}
	}}
	g.Costs = g.Columns.Sums
	return nil
}

// setCostsOfOne is setCosts for the rows of one source. It takes the lengths of each column.
func setCostsOfOne(g *order.Grouping, rules []costRule, lengths []*rowstats.Lengths) {
	if len(rules) > 1 {
		g.Columns = order.Columns{Len: len(rules), Costs: func(row uint32, into []uint32) {
			for i, rule := range rules {
				into[i] = rule.of(lengths[i].At(int64(row)))
			}
		}}
		g.Costs = g.Columns.Sums
		return
	}
	rule := rules[0]
	g.Costs = func(rows, into []uint32) { // the usual case, in loops whose cache misses overlap
		lengths[0].Gather(rows, into)
		for i, length := range into {
			into[i] = rule.of(length)
		}
	}
}
