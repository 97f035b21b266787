package source

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/flightsrv/flightsrv/convert/internal/cells"
	"github.com/flightsrv/flightsrv/convert/internal/reading"
	"github.com/flightsrv/flightsrv/convert/internal/text"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/files"
)

// Planner turns surveyed files into units, and reads none of them.
type Planner struct {
	Files   []File
	Digests []string
	Surveys []*Survey
	Rules   *reading.Rules
	Warn    func(message string)

	tables  []*text.Table                        // for each file that has a text survey
	schemas map[string]map[string]cells.Encoding // Petastorm's, by folder
}

// Placing returns the part of a file's path that its rows depend on.
func Placing(f File) string {
	switch keys, _ := files.Keys(f.Folder); {
	case f.Format == files.Image, f.Format == files.NPY:
		return f.Folder + "/" + filepath.Base(f.Path)
	case f.Format == files.Petastorm:
		return f.Folder
	case len(keys) > 0:
		return fmt.Sprintf("%q", keys)
	}
	return ""
}

// Plan returns at least one unit. Files without rows have a say only if all are so.
func (p *Planner) Plan() ([]Unit, error) {
	if err := p.settleText(); err != nil {
		return nil, err
	}
	p.schemas = make(map[string]map[string]cells.Encoding)
	byFormat := make(map[files.Format][]int)
	for i, f := range p.Files {
		switch {
		case f.Format == files.Petastorm:
			p.schemas[files.Parent(f.Path)] = p.Surveys[i].Cells
		case f.Size == 0 && f.Format != files.Image && p.Rules.Stated == nil:
			p.Warn(fmt.Sprintf("source %q has no bytes, and is left out", f.Path))
		default:
			byFormat[f.Format] = append(byFormat[f.Format], i)
		}
	}
	var units []Unit
	for format, indexes := range byFormat {
		more, err := p.unitsOf(format, indexes)
		if err != nil {
			return nil, err
		}
		units = append(units, more...)
	}
	slices.SortFunc(units, func(a, b Unit) int { return a.Files[0] - b.Files[0] })
	hasRows := slices.ContainsFunc(units, func(u Unit) bool { return !u.isEmpty })
	if units = slices.DeleteFunc(units, func(u Unit) bool { return u.isEmpty && (hasRows || u.Fields == nil) }); len(units) == 0 {
		return nil, files.Blame(p.Files[0].Path, errors.New("it is empty, without even the names of columns"))
	}
	return units, p.addKeys(units)
}

func (p *Planner) unitsOf(format files.Format, indexes []int) (units []Unit, err error) {
	switch format {
	case files.Image:
		return p.imageUnits(indexes)
	case files.NPY, files.NPZ:
		return p.arrayUnits(indexes)
	}
	units = make([]Unit, len(indexes))
	for n, i := range indexes {
		f, s := p.Files[i], p.Surveys[i]
		units[n] = Unit{Path: f.Path, Files: []int{i}, Size: f.Size, Fields: s.Fields, Segments: s.Segments, isEmpty: s.Empty}
		switch u := &units[n]; format {
		case files.Parquet:
			u.Open, u.Cells = p.opener(f, s, openParquet), p.schemas[files.Table(f.Path)]
		case files.Arrow:
			u.Open = p.opener(f, s, openArrow)
		case files.Tar:
			err = p.planTar(u, s, p.tables[i])
		default:
			err = p.planText(u, p.tables[i])
		}
		if err != nil {
			return nil, files.Blame(f.Path, err)
		}
	}
	return units, nil
}

func (p *Planner) opener(f File, s *Survey, open func(File, *reading.Rules) ([]Segment, error)) func([]string) ([]Segment, error) {
	return func(locals []string) (segments []Segment, _ error) {
		f.Local = locals[0]
		err := fault.Invalid.Guard(func() (err error) {
			if segments, err = open(f, p.Rules); err == nil && len(segments) != s.Segments {
				return files.ErrChanged
			}
			return err
		})
		return segments, files.Blame(f.Path, err)
	}
}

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
