package convert

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/flightsrv/flightsrv/cache"
	"github.com/flightsrv/flightsrv/convert/internal/cells"
	"github.com/flightsrv/flightsrv/convert/internal/format"
	"github.com/flightsrv/flightsrv/convert/internal/format/image/picture"
	"github.com/flightsrv/flightsrv/convert/internal/format/media"
	"github.com/flightsrv/flightsrv/convert/internal/format/text"
	"github.com/flightsrv/flightsrv/convert/internal/format/webdataset"
	"github.com/flightsrv/flightsrv/internal/column/fromarrow"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/ui/display"
	"github.com/flightsrv/flightsrv/protocol"
)

const maxListed = text.MaxListed

// skips tells which of some rows were left out under on_error "skip".
type skips struct {
	Rows    int64                 `json:"rows"` // including those that were left out
	Count   int64                 `json:"count,omitzero"`
	Listed  []skippedRow          `json:"listed,omitzero"`
	Columns map[string]mediaCount `json:"columns,omitzero"` // by Path.Key, for those whose values say whether they hold media
}

// skippedRow is a row with a bad file, or a broken one of text.
type skippedRow struct {
	Row   int64  `json:"row"`   // among the rows that the skips cover
	Cause string `json:"cause"` // with the place within the source's file
	Path  string `json:"path,omitzero"`
	File  int    `json:"file"` // the index of Path among its unit's files, or -1
}

func (s *skips) add(next skips) {
	for _, row := range next.Listed[:min(len(next.Listed), maxListed-len(s.Listed))] {
		row.Row += s.Rows
		s.Listed = append(s.Listed, row)
	}
	s.Rows, s.Count = s.Rows+next.Rows, s.Count+next.Count
	for key, count := range next.Columns {
		s.count(key, count)
	}
}

// addGaps adds the rows that a segment's reader has left out. So far, the skips cover only the rows that it gave.
func (s *skips) addGaps(gaps []text.Gap, path string) {
	for i, row := range s.Listed {
		above, _ := slices.BinarySearchFunc(gaps, row.Row+1, func(g text.Gap, rows int64) int { return cmp.Compare(g.Rows, rows) })
		s.Listed[i].Row += int64(above)
	}
	for i, g := range gaps {
		if g.Cause != "" {
			s.Listed = append(s.Listed, skippedRow{Row: g.Rows + int64(i), Cause: g.Cause, Path: path})
		}
	}
	slices.SortFunc(s.Listed, func(a, b skippedRow) int { return cmp.Compare(a.Row, b.Row) })
	s.Listed = s.Listed[:min(len(s.Listed), maxListed)]
	s.Rows, s.Count = s.Rows+int64(len(gaps)), s.Count+int64(len(gaps))
}

func (s *skips) count(key string, more mediaCount) {
	if s.Columns == nil {
		s.Columns = make(map[string]mediaCount)
	}
	s.Columns[key] = s.Columns[key].plus(more)
}

// setFiles lets setPaths correct the paths of a saved unit, whose files may have moved.
func (s *skips) setFiles(paths []string) {
	for i, r := range s.Listed {
		s.Listed[i].File = slices.Index(paths, r.Path)
	}
}

func (s *skips) setPaths(paths []string) {
	for i, r := range s.Listed {
		if r.File >= 0 && r.File < len(paths) {
			s.Listed[i].Path = paths[r.File]
		}
	}
}

func (r skippedRow) message() string {
	if r.Path == "" {
		return r.Cause
	}
	return display.Message(r.Path) + ": " + r.Cause
}

// record adds the skipped rows to a dataset. It fails if no row is left.
func (s skips) record(manifest *cache.Manifest, origin *protocol.Origin) error {
	if s.Count == 0 {
		return nil
	}
	if s.Count == s.Rows {
		return fault.Invalid.Errorf("every row has a file that cannot be decoded, as in %s; replace the files, or leave their column out with %s", s.Listed[0].message(), fault.Option("columns"))
	}
	var rows []byte
	for _, r := range s.Listed {
		origin.Skipped = append(origin.Skipped, protocol.SkippedRow{Row: r.Row, Error: r.message()})
		rows = fmt.Appendf(rows, "%d %q ", r.Row, r.Path[strings.LastIndex(r.Path, "/")+1:])
	}
	manifest.Skipped, manifest.SkippedHash = s.Count, string(cache.NewKey(rows))
	return nil
}

// skipper decides which rows of a segment are left out.
type skipper struct {
	skips
	unit     *unit
	segment  format.Segment
	columns  []mediaColumn
	decoders map[string]*cells.Decoder
	files    *cells.Files
	keys     arrow.Array // of a WebDataset's batch, or nil
	places   *rowPlaces
}

// addKept gives the cutter the rows of a batch that have no bad file. It goes row by row, so that a
// decoder needs to keep only the image that it has just tried.
func (s *skipper) addKept(ctx context.Context, cutter *blockCutter, readers []fromarrow.Reader, declared []arrow.Field, columns []arrow.Array) error {
	s.files.SetBatch(declared, columns)
	if i := slices.IndexFunc(declared, func(f arrow.Field) bool { return f.Name == webdataset.KeyColumn }); i >= 0 {
		s.keys = columns[i]
	}
	for at := range columns[0].Len() {
		if !s.keeps(at) {
			cutter.row++
		} else if err := cutter.add(ctx, readers, at, at+1); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// keeps checks the files of the segment's next row, which is at an index in the batch.
func (s *skipper) keeps(at int) bool {
	row, isKept := s.segment.FirstRow+s.Rows, true
	for _, file := range s.files.In(at) { // all of them, so that the counts do not depend on what is skipped
		column := s.columns[file.Field]
		err := s.check(column, file.Data)
		if !column.isCertain {
			s.count(column.path.Key(), countOf(file.Data, err != nil, column.isChecked))
		}
		if bad, isBad := errors.AsType[*picture.BadFileError](err); isBad && column.isChecked && isKept {
			isKept = false
			s.drop(row, at, column, file, bad.Cause)
		}
	}
	s.Rows++
	return isKept
}

// errNotChecked stands for the result of a check that is not needed unless the column turns out to hold media.
var errNotChecked = errors.New("it may be a bad file")

// check returns a picture.BadFileError for a file whose row is to be left out. Other errors come again when the row is stored.
func (s *skipper) check(column mediaColumn, data string) error {
	if d := s.decoders[column.path.Key()]; d != nil {
		if err := d.Try(data); err == nil || errors.As(err, new(*picture.BadFileError)) {
			return err
		}
	} else if !column.isChecked && !media.IsMedia(data) {
		return errNotChecked
	}
	return media.Check(data, column.kind)
}

func (s *skipper) drop(row int64, at int, column mediaColumn, file cells.File, cause string) {
	s.places.drop(row)
	if s.Count++; len(s.Listed) == maxListed {
		return
	}
	skipped, isWholeFile := skippedRow{Row: s.Rows, Cause: cause, Path: s.segment.Path}, false
	if s.segment.FileOf != nil {
		skipped.Path, isWholeFile = s.unit.findFile(file.Data, s.segment.FileOf(row))
	}
	if !isWholeFile {
		place := fmt.Sprintf("column %q", column.path)
		if s.segment.Path != "" && s.segment.FileOf == nil {
			place += fmt.Sprintf(", row %d", row)
		}
		if file.Name == "" && s.keys != nil {
			file.Name = s.keys.ValueStr(at) + "." + column.path.String()
		}
		if file.Name != "" {
			place += fmt.Sprintf(", file %.200q", file.Name)
		}
		skipped.Cause = place + ": " + cause
	}
	s.Listed = append(s.Listed, skipped)
}
