package source

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"

	"github.com/flightsrv/flightsrv/convert/internal/format/text"
	"github.com/flightsrv/flightsrv/internal/source/discover"
)

var documentName = regexp.MustCompile(`(?i)\.json(\.\w+)?$`)

// settleText gives the columns of text their types.
func (p *Planner) settleText() error {
	p.tables = make([]*text.Table, len(p.Files))
	var tables []*text.Table
	for i, s := range p.Surveys {
		if s.Text != nil {
			p.tables[i] = &text.Table{Path: p.Files[i].Path, Survey: s.Text}
			tables = append(tables, p.tables[i])
		}
	}
	if flag := p.Rules.TextFlag(); flag != "" && len(tables) == 0 {
		return discover.Blame(p.Files[0].Path, fmt.Errorf("it is not text, so %s does not apply; leave that out", flag))
	}
	if len(p.Files) == 1 && len(tables) == 1 && tables[0].IsDocument() && documentName.MatchString(tables[0].Path) && p.Rules.Format == "" && p.Rules.Stated == nil {
		return discover.Blame(tables[0].Path, errors.New("it holds one object, which may be one row or have the rows inside it; "+
			"pass --format json for one row, or write the rows as an array of objects"))
	}
	return text.Settle(tables, p.Rules)
}

func (p *Planner) planText(u *Unit, t *text.Table) error {
	s := &Survey{Empty: t.Survey.Rows == 0}
	if err := s.setFields(t.Schema, p.Rules); err != nil {
		return err
	}
	recipe, err := json.Marshal(t)
	spans, size := t.Survey.Spans, float64(u.Size)
	u.Fields, u.isEmpty, u.Segments, u.Recipe = s.Fields, s.Empty, len(spans), string(recipe)
	u.Open = func(locals []string) ([]Segment, error) {
		reader, segments := t.Open(locals[0]), make([]Segment, len(spans))
		for i, span := range spans {
			segments[i] = Segment{
				Path: t.Path, Schema: t.Schema, FirstRow: span.FirstRow, Memory: 4 * batchBytes, Close: reader.Close,
				Size: int64(size * float64(span.End-span.Start) / float64(spans[len(spans)-1].End+1)),
				Read: func(ctx context.Context, room Room, emit Emit) error { return reader.Read(ctx, i, room.Scratch, emit) },
			}
		}
		return segments, nil
	}
	return err
}
