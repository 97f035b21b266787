package source

import (
	"context"
	"fmt"
	"runtime"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/files"
	"github.com/flightsrv/flightsrv/internal/parallel"
	"github.com/flightsrv/flightsrv/schema"
)

// Survey is all that planning needs of a file. It depends only on the file's bytes and its reader,
// and can be saved as JSON, so that a file whose conversion is reused need not be read at all.
type Survey struct {
	Segments int
	Fields   []schema.Field `json:",omitzero"` // unless it is text
	Text     *textSurvey    `json:",omitzero"`
}

// Surveyor lets the files of one source share the cores. It is safe for concurrent use.
type Surveyor struct{ cores chan struct{} }

// NewSurveyor returns a Surveyor.
func NewSurveyor() *Surveyor { return &Surveyor{make(chan struct{}, runtime.GOMAXPROCS(0))} }

// Survey looks at a file. It reads text through, to settle its types, and tells progress of the bytes.
func (v *Surveyor) Survey(ctx context.Context, f File, progress func(bytes int64)) (*Survey, error) {
	s := &Survey{}
	return s, files.Blame(f.Path, fault.Invalid.Guard(func() (err error) {
		if plan := typedFormats[f.Format]; plan != nil {
			segments, err := plan(f)
			progress(f.Size)
			if err != nil {
				return err
			}
			s.Segments = len(segments)
			s.Fields, err = schema.FromArrow(segments[0].Schema)
			return err
		}
		if s.Text, err = v.text(ctx, f, progress); err == nil {
			s.Segments = len(s.Text.Spans)
		}
		return err
	}))
}

// typedFormats cut the files that state their own types into segments: at least one.
var typedFormats = map[files.Format]func(File) ([]Segment, error){files.Parquet: planParquet, files.Arrow: planArrow}

// IsQuick reports whether surveying the files takes less time than looking their surveys up.
func IsQuick(sources []File) bool {
	const bytesForAFooter, quick = 16 << 10, 1 << 20
	var bytes int64
	for _, f := range sources {
		if f.Local == "" {
			return false
		} else if bytes += bytesForAFooter; typedFormats[f.Format] == nil {
			bytes += f.Size
		}
	}
	return bytes <= quick
}

// Unit is a file or an upload: rows whose conversion does not depend on any others', once the types are settled.
type Unit struct {
	Path     string // empty for an upload
	Size     int64
	Fields   []schema.Field
	Segments int

	// Open returns the segments, in order, given where the file's bytes are.
	Open func(local string) ([]Segment, error)
}

// Plan returns a unit for each file, and reads none. A column of text takes its type from all the
// rows of all the files of its format.
func Plan(sources []File, surveys []*Survey) ([]Unit, error) {
	cells := &guess{}
	rows := map[files.Format]*guess{files.CSV: cells, files.TSV: cells, files.JSONLines: {}}
	for i, f := range sources {
		if text := surveys[i].Text; text != nil {
			if err := rows[f.Format].mergeFrom(f.Format, &text.Row, 1); err != nil {
				return nil, files.Blame(f.Path, err)
			}
		}
	}
	units := make([]Unit, len(sources))
	for i, f := range sources {
		s := surveys[i]
		units[i] = Unit{Path: f.Path, Size: f.Size, Fields: s.Fields, Segments: s.Segments, Open: func(local string) ([]Segment, error) {
			f.Local = local
			return s.reopen(f)
		}}
		if s.Text == nil {
			continue
		}
		text := s.Text.file(f)
		columns := arrow.NewSchema(text.columns(rows[f.Format]), nil)
		units[i].Open = func(local string) ([]Segment, error) {
			text.Local = local
			return text.segments(columns), nil
		}
		var err error
		if units[i].Fields, err = schema.FromArrow(columns); err != nil {
			return nil, files.Blame(f.Path, err)
		}
	}
	return units, nil
}

func (s *Survey) reopen(f File) (segments []Segment, _ error) {
	err := fault.Invalid.Guard(func() (err error) {
		if segments, err = typedFormats[f.Format](f); err == nil && len(segments) != s.Segments {
			return files.ErrChanged
		}
		return err
	})
	return segments, files.Blame(f.Path, err)
}

// textSurvey is what the first two readings of a text file have shown.
type textSurvey struct {
	Delimiter byte     `json:",omitzero"` // none for JSON Lines
	Header    []string `json:",omitzero"`
	Spans     []span
	Row       guess
}

func (v *Surveyor) text(ctx context.Context, f File, progress func(bytes int64)) (*textSurvey, error) {
	t, err := openText(ctx, f)
	if err != nil {
		return nil, err
	}
	rows := make([]guess, len(t.spans))
	err = parallel.Each(ctx, len(rows), func(ctx context.Context, i int) error {
		v.cores <- struct{}{}
		defer func() { <-v.cores }()
		defer progress(t.spans[i].End - t.spans[i].Start)
		note := t.surveyor(&rows[i])
		return t.records(ctx, t.spans[i], func(record []byte, _ span) error { return note(record) })
	})
	if err != nil {
		return nil, err
	}
	s := &textSurvey{Spans: t.spans}
	if d, ok := t.syntax.(*delimited); ok {
		s.Delimiter, s.Header = d.delimiter, d.header
	}
	for i := range rows {
		if err := s.Row.mergeFrom(f.Format, &rows[i], t.spans[i].Line); err != nil {
			return nil, err
		}
	}
	return s, nil
}

// mergeFrom merges the guess of the rows from a line on, and fails if their types conflict with earlier ones.
func (g *guess) mergeFrom(format files.Format, other *guess, line int64) error {
	g.merge(other)
	if format != files.JSONLines {
		return nil
	}
	if err := g.checkJSON(nil); err != nil {
		return fmt.Errorf("from line %d on: %w", line, err)
	}
	return nil
}

func (s *textSurvey) file(f File) *textFile {
	if f.Format == files.JSONLines {
		return &textFile{f, jsonLines{}, s.Spans}
	}
	return &textFile{f, &delimited{s.Delimiter, s.Header}, s.Spans}
}
