package plan

import (
	"context"
	"fmt"
	"math"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/plan/order"
	"github.com/flightsrv/flightsrv/internal/plan/rowstats"
	"github.com/flightsrv/flightsrv/protocol"
)

// shares returns each source's share of the draws. chosen counts the rows of all sources.
func (p *Plan) shares(ctx context.Context, chosen int64) (_ []int64, err error) {
	weights, heaviest := make([]float64, len(p.Sources)), 0.0
	for _, s := range p.Sources {
		heaviest = max(heaviest, s.Asked.Weight)
	}
	for i, s := range p.Sources {
		if weights[i] = s.Asked.Weight; weights[i] == 0 || chosen == 0 {
			continue
		} else if s.chosen.Len == 0 {
			return nil, p.inSource(s, fault.Invalid.Errorf(`none of its rows is chosen, so it cannot give its share; mend the filter, or set its "weight" to 0`))
		} else if column := p.Request.MixBy; column != "" {
			tokens, err := p.countTokens(ctx, s)
			if err == nil && tokens == 0 {
				err = fault.Invalid.Errorf(`%q is empty in all its chosen rows, so it cannot give its share; mend the filter, or set its "weight" to 0`, column)
			}
			if err != nil {
				return nil, p.inSource(s, err)
			}
			weights[i] = weights[i] / heaviest * float64(s.chosen.Len) / float64(tokens)
		}
		weights[i] *= s.itemsPerRow()
	}
	return order.Shares(weights), nil
}

// countTokens adds up the lengths of the column of "mix_by" in the chosen rows, as they are served.
func (p *Plan) countTokens(ctx context.Context, s *Source) (int64, error) {
	if s.census.Chosen != nil {
		return s.census.Tokens, nil
	}
	longest := p.servedLength(p.Request.MixBy)
	return getOrCompute(ctx, p.holder, fmt.Sprint("tokens ", s.chosenKey, s.mixBy, " ", longest), func(reserver) (int64, error) {
		lengths, err := p.lengths(ctx, s, s.mixBy)
		if err != nil {
			return 0, err
		}
		return sumLengths(lengths, s.chosen, longest), nil
	})
}

func sumLengths(lengths *rowstats.Lengths, rows order.Rows, longest uint32) (tokens int64) {
	for i := range rows.Len {
		tokens += int64(min(lengths.At(rows.At(i)), longest))
	}
	return tokens
}

// servedLength returns the length to which pack or pad truncates a stored column, or else the largest there is.
func (p *Plan) servedLength(column string) uint32 {
	if pack := p.Request.Pack; pack != nil && pack.Truncate {
		if _, isWith := pack.With[column]; isWith || column == pack.Column {
			return uint32(pack.Length)
		}
	}
	if longest, ok := p.output.Truncated[column]; ok {
		return uint32(min(longest, math.MaxUint32))
	}
	return math.MaxUint32
}

// Draws returns how much of each source the whole epoch takes, or nil if the request is not a mix.
func (p *Plan) Draws() (draws []protocol.SourceDraws) {
	if p.Request.Mix == nil {
		return nil
	}
	for i, drawn := range p.Epoch.Phases[len(p.Epoch.Phases)-1].Drawn() {
		draws = append(draws, protocol.SourceDraws{Rows: p.Sources[i].chosen.Len, Drawn: drawn})
	}
	return draws
}
