package source

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/flightsrv/flightsrv/convert/internal/cells"
	"github.com/flightsrv/flightsrv/convert/internal/format/text"
	"github.com/flightsrv/flightsrv/convert/internal/reading"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/source/discover"
)

// Planner turns surveyed files into units, and ordinarily reads none of them.
type Planner struct {
	discover.Source
	Sources []string // as the user gave them
	Digests []string
	Surveys []*Survey
	Rules   *reading.Rules
	Warn    func(fault.Text)

	// These are for reading metadata, and for checking that an option suits every file.
	Fetch func(ctx context.Context, file int) (path string, release func(), _ error)
	Room  Room

	tables  []*text.Table                        // for each file that has a text survey
	schemas map[string]map[string]cells.Encoding // Petastorm's, by folder
}

// Placings returns, for each file, what its rows take from its path.
func Placings(all []File) []string {
	placings, schemas := make([]string, len(all)), make(map[string]int)
	for i, f := range all {
		if f.Format == discover.Petastorm {
			schemas[discover.Parent(f.Path)] = i
		}
	}
	for i, f := range all {
		placings[i] = placing(f)
		if n, found := schemas[discover.Table(f.Path)]; found && f.Format == discover.Parquet {
			placings[i] += fmt.Sprintf(" schema %d", n)
		}
	}
	return placings
}

func placing(f File) string {
	if f.IsMetadata || (!f.Format.IsTable() && f.Format != discover.Tar && f.Format != discover.Petastorm) {
		return fmt.Sprintf("%q %q", f.Folder+"/"+filepath.Base(f.Path), f.Placement)
	}
	keys, _ := discover.Keys(f.Folder)
	return fmt.Sprintf("%q %q", keys, f.Split)
}

// Plan returns at least one unit. Files without rows have a say only if all are so.
func (p *Planner) Plan(ctx context.Context) (units []Unit, err error) {
	if i := slices.IndexFunc(p.Files, func(f File) bool { return f.Format.IsSample(p.Rules.Reading) }); i >= 0 {
		units, err = p.sampleUnits(ctx, p.Files[i])
	} else if err = p.checkMargins(ctx); err == nil {
		units, err = p.tableUnits()
	}
	if err != nil {
		return nil, err
	}
	return units, p.addKeys(units)
}

// planApart plans the tables at these indexes as a source of their own, under other rules. It fetches
// the files, so a unit's Open ignores its argument. The caller must call release, even after an error.
func (p *Planner) planApart(ctx context.Context, indexes []int, r *reading.Rules, warn func(fault.Text)) (_ []Unit, release func(), _ error) {
	var held []func()
	release = func() {
		for _, free := range held {
			free()
		}
	}
	own := Planner{Rules: r, Warn: warn}
	for _, i := range indexes {
		local, free, err := p.Fetch(ctx, i)
		if err != nil {
			return nil, release, err
		}
		held = append(held, free)
		f := File{Path: p.Files[i].Path, Local: local, Format: p.Files[i].Format, Size: p.Files[i].Size}
		survey, err := NewSurveyor(r).Survey(ctx, f, func(int64) {})
		if err != nil {
			return nil, release, err
		}
		own.Files, own.Surveys = append(own.Files, f), append(own.Surveys, survey)
	}
	units, err := own.tableUnits()
	for n, u := range units {
		units[n].Files = []int{indexes[u.Files[0]]}
		units[n].Open = func([]string) ([]Segment, error) { return u.Open([]string{own.Files[u.Files[0]].Local}) }
	}
	return units, release, err
}

// tableUnits plans a source whose files each hold many rows.
func (p *Planner) tableUnits() ([]Unit, error) {
	if discover.IsPerFile(p.Rules.Reading) && p.Files[0].Format != discover.Tar {
		return nil, discover.Blame(p.Files[0].Path, errors.New("it is a table, which cannot be one row; leave out --per-file"))
	}
	if err := p.settleText(); err != nil {
		return nil, err
	}
	p.schemas = make(map[string]map[string]cells.Encoding)
	byFormat := make(map[discover.Format][]int)
	for i, f := range p.Files {
		switch {
		case f.Format == discover.Petastorm:
			p.schemas[discover.Parent(f.Path)] = p.Surveys[i].Cells
		case f.Size == 0 && !f.Format.IsText() && discover.NamedFormat(f.Path) != "": // such a file has at least a header
			return nil, discover.Blame(f.Path, errors.New("it is empty, so its writing or its download has failed; write it again, or leave it out with --exclude"))
		case f.Size == 0 && p.Rules.Stated == nil:
			p.Warn(fault.Textf("source %q has no bytes, and is left out", f.Path))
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
		return nil, discover.Blame(p.Files[0].Path, errors.New("it is empty, without even the names of columns"))
	}
	return units, nil
}

func (p *Planner) unitsOf(format discover.Format, indexes []int) (units []Unit, err error) {
	if format == discover.NPY || format == discover.NPZ {
		return p.arrayUnits(indexes)
	}
	units = make([]Unit, len(indexes))
	for n, i := range indexes {
		f, s := p.Files[i], p.Surveys[i]
		units[n] = Unit{Path: f.Path, Files: []int{i}, Size: f.Size, Fields: s.Fields, Segments: s.Segments, isEmpty: s.Empty}
		switch u := &units[n]; {
		case format == discover.Parquet:
			u.Open, u.Cells = p.opener(f, s, openParquet), p.schemas[discover.Table(f.Path)]
		case format == discover.Arrow:
			u.Open = p.opener(f, s, openArrow)
		case format == discover.Tar && !s.IsTable:
			err = p.planTar(u, s, p.tables[i])
		default:
			err = p.planText(u, p.tables[i])
		}
		if err != nil {
			return nil, discover.Blame(f.Path, err)
		}
	}
	return units, nil
}

func (p *Planner) opener(f File, s *Survey, open func(File, *reading.Rules) ([]Segment, error)) func([]string) ([]Segment, error) {
	return func(locals []string) (segments []Segment, _ error) {
		f.Local = locals[0]
		err := fault.Invalid.Guard(func() (err error) {
			if segments, err = open(f, p.Rules); err == nil && len(segments) != s.Segments {
				return discover.ErrChanged
			}
			return err
		})
		return segments, discover.Blame(f.Path, err)
	}
}
