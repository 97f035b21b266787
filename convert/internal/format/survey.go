package format

import (
	"context"
	"errors"
	"runtime"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/flightsrv/flightsrv/convert/internal/cells"
	"github.com/flightsrv/flightsrv/convert/internal/format/text"
	"github.com/flightsrv/flightsrv/convert/internal/reading"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/source"
	"github.com/flightsrv/flightsrv/schema"
)

// Survey is all that must be known of a file to make its unit. It depends only on the file's bytes, its reader
// and the rules. The index keeps it as JSON, so a file whose unit is reused is not read at all.
type Survey struct {
	Segments    int                       `json:",omitzero"`
	Empty       bool                      `json:",omitzero"` // it has no rows
	Fields      []schema.Field            `json:",omitzero"` // nil if they also depend on other files
	Text        *text.Survey              `json:",omitzero"` // of text, or of the JSON in an archive
	Rows        int64                     `json:",omitzero"` // of arrays, or of libsvm
	Members     []string                  `json:",omitzero"` // of an archive's samples
	HasOutlines bool                      `json:",omitzero"` // a line of YOLO's labels has more than a box
	Vectors     *Vectors                  `json:",omitzero"` // of libsvm
	Broken      []BrokenLine              `json:",omitzero"` // of libsvm
	Cells       map[string]cells.Encoding `json:",omitzero"`
}

// Vectors describes a file of labels and sparse vectors.
type Vectors struct {
	MaxIndex                                     int
	HasZero, HasQueries, ManyLabels, FloatLabels bool
}

// BrokenLine is one that is left out under on_error "skip".
type BrokenLine struct {
	Rows, Blanks int64  // the lines above it that are rows, and that may be
	Cause        string `json:",omitzero"`
}

// SetFields sets the Fields from a schema. If the survey is Empty, an unusable schema gives no fields and no error.
func (s *Survey) SetFields(from *arrow.Schema, r *reading.Rules) (err error) {
	if s.Fields, err = Fields(from, r); s.Empty && err != nil && !errors.Is(err, schema.ErrManyColumns) {
		s.Fields = nil
		return nil
	}
	return err
}

// Surveyor surveys the files of one source. It is safe for concurrent use.
type Surveyor struct {
	text.Scanner
	Readers  Registry
	Progress func(bytes int64) // a reader may call it as it goes through a file
}

// NewSurveyor returns a Surveyor whose surveys share the cores.
func NewSurveyor(readers Registry, r *reading.Rules) Surveyor {
	return Surveyor{text.Scanner{Rules: r, Cores: make(chan struct{}, runtime.GOMAXPROCS(0))}, readers, func(int64) {}}
}

// NeedsBytes reports whether a survey of the file reads it. A table that names files is surveyed later, under other rules.
func (s Surveyor) NeedsBytes(f source.File) bool {
	return !f.IsMetadata && f.Folders() == nil && s.Readers.Reader(f.Format).Survey != nil && (f.Size > 0 || f.Format.Kind == source.Text)
}

// Survey runs the survey of the file's reader.
func (s Surveyor) Survey(ctx context.Context, f source.File) (survey *Survey, err error) {
	progress, reported := s.Progress, int64(0)
	s.Progress = func(bytes int64) {
		reported += bytes
		progress(bytes)
	}
	if survey = (&Survey{Empty: f.Size == 0}); s.NeedsBytes(f) {
		err = fault.Invalid.Guard(func() (err error) {
			survey, err = s.Readers.Reader(f.Format).Survey(ctx, f, s)
			return err
		})
	}
	progress(max(0, f.Size-reported))
	return survey, source.Error(f.Path, err)
}

// IsQuick reports whether surveying the files takes less time than looking up their surveys in the index.
func (s Surveyor) IsQuick(files []source.File) bool {
	const footerBytes, quickBytes = 16 << 10, 1 << 20
	var bytes int64
	for _, f := range files {
		if !s.NeedsBytes(f) {
			continue
		} else if f.Local() == "" {
			return false
		} else if bytes += footerBytes; f.Format.Kind == source.Text || f.Format.Kind == source.Archive {
			bytes += f.Size
		}
	}
	return bytes <= quickBytes
}
