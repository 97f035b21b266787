package source

import (
	"context"
	"errors"
	"runtime"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/flightsrv/flightsrv/convert/internal/cells"
	"github.com/flightsrv/flightsrv/convert/internal/format/text"
	"github.com/flightsrv/flightsrv/convert/internal/reading"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/source/discover"
	"github.com/flightsrv/flightsrv/protocol"
	"github.com/flightsrv/flightsrv/schema"
)

// Survey is all that planning needs of a file. It depends only on the file's bytes, its reader and the rules,
// and can be saved as JSON, so that a file whose conversion is reused need not be read at all.
type Survey struct {
	Segments int                       `json:",omitzero"`
	Empty    bool                      `json:",omitzero"` // it has no rows
	Fields   []schema.Field            `json:",omitzero"` // unless other files help to settle them
	Text     *text.Survey              `json:",omitzero"` // of text, or of the JSON in a tar
	Rows     int64                     `json:",omitzero"` // of arrays
	Members  []string                  `json:",omitzero"` // of a tar's samples
	IsTable  bool                      `json:",omitzero"` // the tar holds one file, a table in text
	Cells    map[string]cells.Encoding `json:",omitzero"`
}

// setFields lets a file without rows be without columns too.
func (s *Survey) setFields(of *arrow.Schema, r *reading.Rules) (err error) {
	if s.Fields, err = fieldsOf(of, r); s.Empty && err != nil && !errors.Is(err, schema.ErrManyColumns) {
		s.Fields = nil
		return nil
	}
	return err
}

// headed holds the surveys of the formats that state their types in a header or a footer.
var headed = map[discover.Format]func(File, *reading.Rules) (*Survey, error){
	discover.Parquet: surveyParquet, discover.Petastorm: surveyPetastorm, discover.Arrow: surveyArrow, discover.NPY: surveyArrays, discover.NPZ: surveyArrays,
}

var syntaxes = map[discover.Format]text.Syntax{discover.CSV: text.CSV, discover.TSV: text.TSV, discover.JSON: text.JSON}

// Surveyor lets the files of one source share the cores. It is safe for concurrent use.
type Surveyor struct{ text.Scanner }

// NewSurveyor returns a Surveyor.
func NewSurveyor(r *reading.Rules) Surveyor {
	return Surveyor{text.Scanner{Rules: r, Cores: make(chan struct{}, runtime.GOMAXPROCS(0))}}
}

// NeedsBytes reports whether a survey of the file reads it.
// Metadata is surveyed when it is read, with the columns that name its files.
func NeedsBytes(f File) bool {
	return !f.IsMetadata && !f.Format.IsSample(protocol.Reading{}) && f.Format != discover.Text && (f.Size > 0 || f.Format.IsText())
}

// Survey looks at a file. It reads text and tars through, and tells progress of the bytes.
func (v Surveyor) Survey(ctx context.Context, f File, progress func(bytes int64)) (s *Survey, _ error) {
	err := fault.Invalid.Guard(func() (err error) {
		switch {
		case !NeedsBytes(f):
			s = &Survey{Empty: f.Size == 0}
		case f.Format.IsText():
			s = &Survey{}
			s.Text, err = v.Scan(ctx, f.Local, syntaxes[f.Format], progress)
			return err
		case f.Format.IsSample(v.Rules.Reading):
			s, err = surveySample(f)
		case f.Format == discover.SQLite:
			err = errors.New("it is a SQLite database, which must be the only source, and a file on the machine that converts it")
		case f.Format == discover.Tar:
			s, err = v.surveyTar(ctx, f)
		default:
			s, err = headed[f.Format](f, v.Rules)
		}
		progress(f.Size)
		return err
	})
	return s, discover.Blame(f.Path, err)
}

// IsQuick reports whether surveying the files takes less time than looking their surveys up.
func IsQuick(sources []File) bool {
	const bytesForAFooter, quick = 16 << 10, 1 << 20
	var bytes int64
	for _, f := range sources {
		if !NeedsBytes(f) {
			continue
		} else if f.Local == "" {
			return false
		} else if bytes += bytesForAFooter; headed[f.Format] == nil {
			bytes += f.Size
		}
	}
	return bytes <= quick
}
