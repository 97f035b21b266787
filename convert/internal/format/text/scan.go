// Package text reads CSV, JSON and plain text files, in three steps:
//
//  1. [Scanner.Scan] reads each file, and finds its dialect, where it can be split, and the kinds of its values.
//  2. [InferTypes] infers the type of each column from the scans of all files.
//  3. [Reader.Read] reads each file again, and converts it.
//
// The subpackages csvfile, jsonfile and linefile know one format each. They use chunk to cut the text, lex and
// scalar to parse values, stats in step 1, and build in step 3.
package text

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/flightsrv/flightsrv/convert/internal/format/text/build"
	"github.com/flightsrv/flightsrv/convert/internal/format/text/chunk"
	"github.com/flightsrv/flightsrv/convert/internal/format/text/csvfile"
	"github.com/flightsrv/flightsrv/convert/internal/format/text/jsonfile"
	"github.com/flightsrv/flightsrv/convert/internal/format/text/kind"
	"github.com/flightsrv/flightsrv/convert/internal/format/text/linefile"
	"github.com/flightsrv/flightsrv/convert/internal/format/text/stats"
	"github.com/flightsrv/flightsrv/convert/internal/reading"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/schema"
)

const (
	spanBytes = 16 << 20
	readAhead = 8 // chunks of one file that are scanned at once
)

// Syntax is the format of a text file.
type Syntax int

// The syntaxes.
const (
	CSV Syntax = iota
	TSV
	JSON       // a document, an array or JSON Lines
	JSONRecord // likewise, but a document is one row, unless it is plainly a table
	JSONLines
	Lines
	Paragraphs
	Plain // Lines or a table, as its start shows
)

func (s Syntax) isJSON() bool { return s == JSON || s == JSONRecord || s == JSONLines }

// Survey is the result of a scan. It is saved as JSON.
type Survey struct {
	Seekable bool              `json:",omitzero"` // offsets in the text are offsets in the file
	CSV      *csvfile.Dialect  `json:",omitzero"`
	JSON     *jsonfile.Dialect `json:",omitzero"`
	Lines    *linefile.Dialect `json:",omitzero"`
	CRIsText bool              `json:",omitzero"`
	Spans    []Span
	Skipped  int64 `json:",omitzero"` // rows, which do not count among Rows
	Rows     int64
	Row      stats.ColumnStats
	Ending   csvfile.Ending `json:",omitzero"`
}

// Span is a run of chunks that can be converted on its own.
type Span struct {
	Start, End     int64
	Line, FirstRow int64
	Gaps           []Gap `json:",omitzero"`

	rows, emptyRows int64
}

type dialect interface {
	Cut(data string) int
	Watch() chunk.Watcher
	Screen(c *chunk.Chunk, r *reading.Rules) ([]chunk.BadRow, error)
	Append(c *chunk.Chunk, r *reading.Rules, row *build.ColumnBuilder, added func(bytes int) error) error
}

func (s *Survey) dialect() dialect {
	switch {
	case s.CSV != nil:
		return s.CSV
	case s.JSON != nil:
		return s.JSON
	case s.Lines != nil:
		return s.Lines
	}
	return nil
}

// Scanner scans the files of one source. It is safe for concurrent use.
type Scanner struct {
	Rules *reading.Rules
	Cores chan struct{} // limits the chunks that are scanned at once
}

// attempt is one scan of a file, with one way of quoting.
type attempt struct {
	Scanner
	Survey
	path   string
	syntax Syntax
	text   *stream
	found  csvfile.Findings

	brokenQuotes   int64 // among the skipped rows
	isGuessedTable bool  // neither its name nor an option says so
}

// Scan reads a whole file, and reports the bytes to progress.
func (s Scanner) Scan(ctx context.Context, path string, syntax Syntax, progress func(bytes int64)) (*Survey, error) {
	var reported int64
	try := func(quote string) (*attempt, error) {
		a := &attempt{Scanner: s, path: path, syntax: syntax}
		return a, a.run(ctx, quote, func(offset int64) {
			progress(max(0, offset-reported))
			reported = max(reported, offset)
		})
	}
	a, err := try(cmp.Or(s.Rules.Quote, reading.Double))
	switch _, badQuote := errors.AsType[csvfile.QuoteError](err); {
	case s.Rules.Quote != "":
	case badQuote: // Spark escapes with backslashes, and many TSV files quote nothing
		if other, failed := try(reading.Backslash); failed == nil {
			a, err = other, nil
		} else if other, failed := try(reading.NoQuotes); failed == nil && other.CSV != nil && other.CSV.Delimiter == '\t' && !other.found.ShowsQuoting() {
			a, err = other, nil
		}
	case err == nil && a.brokenQuotes > 0: // likewise, the quotes may be of another kind, and not broken
		for _, quote := range []string{reading.Backslash, reading.NoQuotes} {
			if quote == reading.NoQuotes && a.CSV.Delimiter != '\t' {
				break
			}
			if other, failed := try(quote); failed == nil && other.Skipped < a.Skipped && !other.found.ShowsQuoting() {
				a = other
			}
		}
	case err == nil && a.found.SuspectQuote > 0: // two literal quotes would join the rows between them
		if other, failed := try(reading.NoQuotes); failed == nil && other.Rows > a.Rows {
			err = fault.Errorf("line %d: its quote may be plain text, or open a cell of several lines; pass %s or %s",
				a.found.SuspectQuote, fault.Option("quote", "none"), fault.Option("quote", "double"))
		}
	}
	if err = cmp.Or(ctx.Err(), err); err == nil && a.CSV != nil {
		err = cmp.Or(a.CSV.CheckUnits(a.Row.Members, a.Spans[0].Line, s.Rules), a.CSV.CheckTotals(a.Row.Members, a.Rows, &a.found, s.Rules))
	}
	if err != nil && a.isGuessedTable {
		err = fault.Errorf("%w; if it is plain text, pass %s", err, fault.Option("format", "text"))
	}
	return new(a.Survey), err // a copy, so that the attempt's buffers can be freed
}

// lineNoun returns what errors call a line.
func lineNoun(r *reading.Rules) string {
	if r.Stated != nil {
		return "result row"
	}
	return "line"
}

func (s *Survey) lineNoun(r *reading.Rules) string {
	if s.JSON != nil && s.JSON.Join != nil {
		return "row"
	}
	return lineNoun(r)
}

func (a *attempt) run(ctx context.Context, quote string, reached func(offset int64)) (err error) {
	layout, err := a.locate()
	if err != nil {
		return err
	}
	if a.text, err = a.open(a.path, a.Rules); err != nil {
		return err
	}
	defer a.text.Close()
	chunks, err := a.sniff(layout, quote)
	if err != nil || a.dialect() == nil {
		return err
	}
	for _, f := range a.Rules.Stated {
		a.Row.Member(f.Name)
	}

	// Chunks are scanned in parallel and merged in order, so the error is always the first in the file.
	var queue []func() error
	var failed error
	cut := a.dialect().Cut
	if chunks.Watch = a.dialect().Watch; a.CSV != nil && a.Rules.SkipsBadRows() {
		cut, chunks.Watch = a.CSV.CutBroken, func() chunk.Watcher { return chunk.WatchLines(a.CRIsText) }
	}
	err = chunks.Each(cut, func(c *chunk.Chunk) error {
		reached(a.text.File.Consumed())
		if queue = append(queue, a.start(c)); len(queue) > readAhead {
			failed, queue = queue[0](), queue[1:]
		}
		return cmp.Or(failed, ctx.Err())
	})
	for _, merge := range queue {
		failed = cmp.Or(failed, merge())
	}
	if a.countRows(); a.CSV != nil && errors.Is(err, chunk.ErrLongRecord) {
		err = withSkipOffer(err, a.Rules)
	}
	return cmp.Or(failed, err)
}

// rowRun is what a scan finds in a run of good rows, and the gap after them.
type rowRun struct {
	row   stats.ColumnStats
	rows  int64
	found csvfile.Findings
	gap   *Gap
}

func (a *attempt) scanRows(c *chunk.Chunk) (p *rowRun, err error) {
	switch p, err = new(rowRun), c.CheckText(0, len(c.Data)); {
	case err != nil:
	case a.CSV != nil:
		p.rows, err = a.CSV.Scan(c, a.Rules, &p.row, &p.found)
	case a.JSON != nil:
		p.rows, err = a.JSON.Scan(c, a.Rules, &p.row)
	default:
		p.rows = a.Lines.Count(c)
		p.row.Member(linefile.Column)
	}
	return p, a.explain(err, c, a.Rules)
}

// start scans a chunk in the background. merge waits for that, and adds the result to the survey.
func (a *attempt) start(c *chunk.Chunk) (merge func() error) {
	var runs []*rowRun
	span, done := Span{Start: c.Start, End: c.Start + int64(len(c.Data)), Line: c.Line}, make(chan error, 1)
	a.Cores <- struct{}{}
	go func() {
		defer func() { <-a.Cores }()
		done <- fault.Recover(func() (err error) {
			if runs, err = a.scanRuns(c); err == nil {
				c.Release()
			}
			return err
		})
	}()
	return func() error {
		if err := <-done; err != nil {
			return err
		}
		if n := len(a.Spans); n == 0 || (a.Spans[n-1].End-a.Spans[n-1].Start >= spanBytes && span.End > span.Start) {
			a.Spans = append(a.Spans, span)
		}
		last := &a.Spans[len(a.Spans)-1]
		for _, p := range runs {
			last.End, last.rows, last.emptyRows = span.End, last.rows+p.rows, last.emptyRows+p.found.EmptyRows
			a.found.Merge(&p.found)
			if a.Row.Merge(&p.row, ""); p.gap != nil {
				a.addGap(last, *p.gap)
			}
		}
		if a.Ending = a.found.Ending; a.JSON != nil && a.Row.CountFields() > schema.MaxColumns {
			return stats.ErrManyKeys
		}
		return nil
	}
}

func (a *attempt) countRows() {
	// A row of empty cells is a spreadsheet's blank row. But in a narrow table, or if every column
	// has nulls, it is a row of nulls.
	if columns := a.Row.Members; a.found.EmptyRows > 0 && !a.Rules.KeepEmptyRows && len(columns) > 2 {
		a.CSV.SkipEmpty = slices.ContainsFunc(columns, func(c *stats.ColumnStats) bool { return !c.Kinds.Has(kind.Empty) })
	}
	for i, span := range a.Spans {
		a.Spans[i].FirstRow = a.Rows
		if a.Rows += span.rows; span.emptyRows > 0 && !a.CSV.SkipEmpty {
			a.Rows += span.emptyRows
			for n, gap := range span.Gaps {
				span.Gaps[n].Rows += gap.emptyRows
			}
		}
	}
}
