// Package text reads CSV and JSON files, in three steps:
//
//  1. [Scanner.Scan] reads each file, and finds its dialect, where it can be split, and the kinds of its values.
//  2. [InferTypes] infers the type of each column from the scans of all files.
//  3. [Reader.Read] reads each file again, and converts it.
//
// The subpackages csvfile and jsonfile know one format each. Both use chunk to cut the text, lex and
// scalar to parse values, stats in step 1, and build in step 3.
package text

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/flightsrv/flightsrv/convert/internal/format/text/build"
	"github.com/flightsrv/flightsrv/convert/internal/format/text/chunk"
	"github.com/flightsrv/flightsrv/convert/internal/format/text/csvfile"
	"github.com/flightsrv/flightsrv/convert/internal/format/text/jsonfile"
	"github.com/flightsrv/flightsrv/convert/internal/format/text/kind"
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
	JSON
)

// Survey is the result of a scan. It is saved as JSON.
type Survey struct {
	Seekable bool              `json:",omitzero"` // offsets in the text are offsets in the file
	CSV      *csvfile.Dialect  `json:",omitzero"`
	JSON     *jsonfile.Dialect `json:",omitzero"`
	Spans    []Span
	Rows     int64
	Row      stats.ColumnStats
	Ending   csvfile.Ending `json:",omitzero"`
}

// Span is a run of chunks that can be converted on its own.
type Span struct {
	Start, End     int64
	Line, FirstRow int64

	rows, emptyRows int64
}

type dialect interface {
	Cut(data string) int
	Append(c *chunk.Chunk, r *reading.Rules, row *build.ColumnBuilder, added func(bytes int) error) error
}

func (s *Survey) dialect() dialect {
	if s.CSV != nil {
		return s.CSV
	}
	return s.JSON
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
	text   *chunk.Stream
	found  csvfile.Findings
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
		} else if other, failed := try(reading.NoQuotes); failed == nil && other.CSV != nil && other.CSV.Delimiter == '\t' {
			a, err = other, nil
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
	return new(a.Survey), err // a copy, so that the attempt's buffers can be freed
}

// lineNoun returns what errors call a line.
func lineNoun(r *reading.Rules) string {
	if r.Stated != nil {
		return "result row"
	}
	return "line"
}

func (a *attempt) run(ctx context.Context, quote string, reached func(offset int64)) (err error) {
	if a.text, err = chunk.Open(a.path, a.Rules.Encoding); err != nil {
		return err
	}
	defer a.text.File.Close()
	a.Seekable = !a.text.Decoded && a.text.File.Codec == ""
	chunks := &chunk.Cutter{From: a.text, Next: chunk.Chunk{Line: 1, First: true, Noun: lineNoun(a.Rules)}}
	if lines, _ := a.Rules.Footer(); lines > 0 && a.syntax != JSON {
		chunks.From = &csvfile.WithoutFooter{From: a.text, Lines: lines}
	}
	if err := a.sniff(chunks, quote); err != nil || (a.CSV == nil && a.JSON == nil) {
		return err
	}
	for _, f := range a.Rules.Stated {
		a.Row.Member(f.Name)
	}

	// Chunks are scanned in parallel and merged in order, so the error is always the first in the file.
	var queue []func() error
	var failed error
	err = chunks.Each(a.dialect().Cut, func(c *chunk.Chunk) error {
		reached(a.text.File.Consumed())
		if queue = append(queue, a.start(c)); len(queue) > readAhead {
			failed, queue = queue[0](), queue[1:]
		}
		return cmp.Or(failed, ctx.Err())
	})
	for _, merge := range queue {
		failed = cmp.Or(failed, merge())
	}
	a.countRows()
	return cmp.Or(failed, err)
}

// sniff finds the dialect, and consumes everything before the first row.
func (a *attempt) sniff(chunks *chunk.Cutter, quote string) error {
	lines := 3 + a.Rules.SkipAfterHeader + *cmp.Or(a.Rules.Skip, new(0))
	head, err := chunks.Peek(func(data string) int {
		if a.syntax == JSON || len(data) > reading.MaxRecordBytes/2 || chunk.CountLines(data) > int64(lines) {
			return len(data)
		}
		return 0
	})
	if err == nil {
		err = a.text.CheckStart(*head)
	}
	if err != nil {
		return err
	}
	if rest, found := strings.CutPrefix(head.Data, chunk.BOM); found {
		head.Data = rest
		chunks.Consume(chunk.BOM)
	}
	var start int
	switch a.syntax {
	case JSON:
		a.JSON, start = jsonfile.Sniff(head.Data)
	case TSV:
		a.CSV, start, err = csvfile.Sniff(head, "\t", quote, a.Rules)
	default:
		a.CSV, start, err = csvfile.Sniff(head, ",;\t|", quote, a.Rules)
	}
	chunks.Consume(head.Data[:start])
	return err
}

// start scans a chunk in the background. merge waits for that, and adds the result to the survey.
func (a *attempt) start(c *chunk.Chunk) (merge func() error) {
	var row stats.ColumnStats
	var rows int64
	var found csvfile.Findings
	span, done := Span{Start: c.Start, End: c.Start + int64(len(c.Data)), Line: c.Line}, make(chan error, 1)
	a.Cores <- struct{}{}
	go func() {
		defer func() { <-a.Cores }()
		done <- fault.Recover(func() (err error) {
			if err = a.text.Check(c); err == nil && a.CSV != nil {
				rows, err = a.CSV.Scan(c, a.Rules, &row, &found)
			} else if err == nil {
				rows, err = a.JSON.Scan(c, a.Rules, &row)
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
		last.End, last.rows, last.emptyRows = span.End, last.rows+rows, last.emptyRows+found.EmptyRows
		a.found.Merge(&found)
		a.Ending = a.found.Ending
		if a.Row.Merge(&row, ""); a.JSON != nil && a.Row.CountFields() > schema.MaxColumns {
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
		}
	}
}
