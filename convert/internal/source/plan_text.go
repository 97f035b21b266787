package source

import (
	"context"
	"encoding/json"
	"fmt"
	"path/filepath"

	"github.com/flightsrv/flightsrv/convert/internal/text"
	"github.com/flightsrv/flightsrv/internal/files"
)

// settleText gives the columns of text their types, and passes on what the surveys took for granted.
func (p *Planner) settleText() error {
	p.tables = make([]*text.Table, len(p.Files))
	var tables []*text.Table
	var notes []string
	noted := make(map[string][]string)
	for i, s := range p.Surveys {
		if s.Text == nil {
			continue
		}
		p.tables[i] = &text.Table{Path: p.Files[i].Path, Survey: s.Text}
		tables = append(tables, p.tables[i])
		for _, note := range s.Text.Notes {
			if noted[note] = append(noted[note], p.Files[i].Path); len(noted[note]) == 1 {
				notes = append(notes, note)
			}
		}
	}
	if flag := p.Rules.TextFlag(); flag != "" && len(tables) == 0 {
		return files.Blame(p.Files[0].Path, fmt.Errorf("it is not text, so %s does not apply; leave that out", flag))
	}
	for _, note := range notes {
		subject := fmt.Sprintf("source %q", noted[note][0])
		if n := len(noted[note]) - 1; n > 0 {
			subject += fmt.Sprintf(" and %d more", n)
		}
		p.Warn(subject + ": " + note)
	}
	if len(p.Files) == 1 && len(tables) == 1 && tables[0].IsOneObject() && filepath.Ext(tables[0].Path) == ".json" {
		p.Warn(fmt.Sprintf("source %q holds one object, and so one row; for more, write an array of objects, or one on each line", tables[0].Path))
	}
	return text.Settle(tables, p.Rules, p.Warn)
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
