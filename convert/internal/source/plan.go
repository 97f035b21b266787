package source

import (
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

// Placings returns, for each file, what its rows take from its path.
func Placings(all []File) []string {
	placings, schemas := make([]string, len(all)), make(map[string]int)
	for i, f := range all {
		if f.Format == files.Petastorm {
			schemas[files.Parent(f.Path)] = i
		}
	}
	for i, f := range all {
		placings[i] = placing(f)
		if n, found := schemas[files.Table(f.Path)]; found && f.Format == files.Parquet {
			placings[i] += fmt.Sprintf(" schema %d", n)
		}
	}
	return placings
}

func placing(f File) string {
	if f.Format == files.Image || f.Format == files.NPY {
		return f.Folder + "/" + filepath.Base(f.Path)
	}
	if keys, _ := files.Keys(f.Folder); len(keys) > 0 {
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
