// Package text reads CSV and JSON.
//
// A file is read twice. Scan finds its dialect, where it can be cut, and what its values
// show of their types. Settle gives the columns their types from the scans of all files, and Read converts.
package text

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/flightsrv/flightsrv/convert/internal/reading"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/source/discover"
	"github.com/flightsrv/flightsrv/schema"
)

const (
	spanBytes = 16 << 20
	readAhead = 8 // chunks of one file that are scanned at once
)

// syntax is what differs between CSV and JSON.
type syntax interface {
	// cut returns the length of the whole records at the start of data.
	cut(data string) int
	scan(c *chunk, r *reading.Rules) (tally, error)
	// appender returns the columns of a table, and the function that fills them.
	appender(t *Table) ([]*Value, appendChunk)
}

// appendChunk adds a chunk's rows, and tells of each one's size.
type appendChunk func(c *chunk, added func(bytes int) error) error

// tally is what some rows have shown.
type tally struct {
	row         Guess
	rows, empty int64 // those of empty cells are counted apart
	joined      int64 // the first line of a TSV row with a cell that may be several rows, or 0
	lastTyped   *finalRow
	ending      ending
}

// Survey is what a scan has shown of a file. It can be saved as JSON.
type Survey struct {
	Seekable bool     `json:",omitzero"` // offsets in its text are offsets in the file
	CSV      *dialect `json:",omitzero"`
	JSON     *objects `json:",omitzero"`
	Spans    []Span
	Rows     int64
	Row      Guess
	Ending   ending `json:",omitzero"` // of CSV
}

// Span is a run of whole records.
type Span struct {
	Start, End     int64
	Line, FirstRow int64

	rows, empty int64
}

func (s *Survey) syntax() syntax {
	if s.CSV != nil {
		return s.CSV
	}
	return s.JSON
}

// Scanner lets the files of one source share the cores. It is safe for concurrent use.
type Scanner struct {
	Rules *reading.Rules
	Cores chan struct{} // a place for each
}

// attempt is one reading of a file, under one way of quoting.
type attempt struct {
	Scanner
	file      discover.File
	quote     string
	text      *stream
	reached   func(offset int64)
	joined    int64     // as in a tally
	lastTyped *finalRow // the row at Ending.LastTyped
	*Survey
}

// Scan reads a file through, and tells progress of its bytes.
func (s Scanner) Scan(ctx context.Context, f discover.File, progress func(bytes int64)) (*Survey, error) {
	var reported int64
	a := attempt{Scanner: s, file: f, quote: cmp.Or(s.Rules.Quote, reading.Double)}
	a.reached = func(offset int64) {
		progress(max(0, offset-reported))
		reported = max(reported, offset)
	}
	err := a.run(ctx)
	if _, bad := errors.AsType[quoteError](err); bad && s.Rules.Quote == "" {
		err = a.requote(ctx, err)
	} else if err == nil && s.Rules.Quote == "" && a.joined > 0 {
		err = a.doubtQuotes(ctx)
	}
	if err != nil || a.CSV == nil {
		return a.Survey, err
	}
	return a.Survey, cmp.Or(a.checkUnits(), a.checkTotals())
}

// doubtQuotes fails if a TSV file is a table also without quoting, since two stray quotes would swallow the rows between them.
func (a *attempt) doubtQuotes(ctx context.Context) error {
	plain := *a
	if plain.quote = reading.NoQuotes; plain.run(ctx) == nil && plain.Rows > a.Rows {
		return fault.Errorf("line %d: its quote may be plain text, or open a cell of several lines; pass %s or %s", a.joined, fault.Option("quote", reading.NoQuotes), fault.Option("quote", reading.Double))
	}
	return ctx.Err()
}

// requote tries the ways of Spark, and of the many TSV files that quote nothing. It fails with err if neither fits.
func (a *attempt) requote(ctx context.Context, err error) error {
	if a.quote = reading.Backslash; a.run(ctx) == nil {
		return nil
	}
	if a.quote = reading.NoQuotes; a.run(ctx) == nil && a.CSV != nil && a.CSV.Delimiter == '\t' {
		return nil
	}
	return cmp.Or(ctx.Err(), err)
}

func lineNoun(r *reading.Rules) string {
	if r.Stated != nil {
		return "result row"
	}
	return "line"
}

func (a *attempt) run(ctx context.Context) error {
	a.Survey, a.joined, a.lastTyped = &Survey{}, 0, nil
	text, err := openStream(a.file.Local, a.Rules)
	if err != nil {
		return err
	}
	defer text.file.Close()
	a.text, a.Seekable = text, !text.isDecoded && text.file.Codec == ""
	chunks := &chunker{from: text, next: chunk{line: 1, first: true, noun: lineNoun(a.Rules)}}
	if lines, _ := a.Rules.Footer(); lines > 0 && a.file.Format != discover.JSON {
		chunks.from = &withoutFooter{from: text, lines: lines}
	}
	if err := a.sniff(chunks); err != nil || (a.CSV == nil && a.JSON == nil) {
		return err
	}
	for _, f := range a.Rules.Stated {
		a.Row.member(f.Name)
	}

	// Chunks are scanned side by side, and taken in order, so that the first error is always the one reported.
	var queue []func() error
	takeOldest := func() (err error) {
		err, queue = queue[0](), queue[1:]
		return err
	}
	var failed error
	err = chunks.each(a.syntax().cut, func(c *chunk) error {
		a.reached(text.file.Consumed())
		if queue = append(queue, a.start(c)); len(queue) > readAhead {
			failed = takeOldest()
		}
		return cmp.Or(failed, ctx.Err())
	})
	for len(queue) > 0 {
		failed = cmp.Or(failed, takeOldest())
	}
	if err = cmp.Or(failed, err); err != nil {
		return err
	}
	a.numberRows()
	return nil
}

// sniff takes all that precedes the first row off the chunks.
func (a *attempt) sniff(chunks *chunker) (err error) {
	lines := 3 + a.Rules.SkipAfterHeader
	if a.Rules.Skip != nil {
		lines += *a.Rules.Skip
	}
	sample, err := chunks.peek(func(data string) int {
		if a.file.Format == discover.JSON || len(data) > reading.MaxRecordBytes/2 || countLines(data) > int64(lines) {
			return len(data)
		}
		return 0
	})
	if err == nil {
		err = a.text.checkStart(*sample)
	}
	if err != nil {
		return err
	}
	start := 0
	if rest, marked := strings.CutPrefix(sample.data, byteOrderMark); marked {
		sample.data = rest
		chunks.consume(byteOrderMark)
	}
	switch a.file.Format {
	case discover.JSON:
		a.JSON, start = sniffJSON(sample.data)
	case discover.TSV:
		a.CSV, start, err = sniffCSV(sample, "\t", a.quote, a.Rules)
	default:
		a.CSV, start, err = sniffCSV(sample, ",;\t|", a.quote, a.Rules)
	}
	chunks.consume(sample.data[:start])
	return err
}

// start scans a chunk, and returns a function that waits for that and adds the result to the survey.
func (a *attempt) start(c *chunk) func() error {
	var t tally
	span, done := Span{Start: c.start, End: c.start + int64(len(c.data)), Line: c.line}, make(chan error, 1)
	a.Cores <- struct{}{}
	go func() {
		defer func() { <-a.Cores }()
		done <- fault.Recover(func() (err error) {
			if err = a.text.check(c); err == nil {
				t, err = a.syntax().scan(c, a.Rules)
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
		a.joined, a.Ending.Last = cmp.Or(a.joined, t.joined), max(a.Ending.Last, t.ending.Last)
		if t.lastTyped != nil {
			a.lastTyped, a.Ending.LastTyped = t.lastTyped, t.ending.LastTyped
		}
		last.End, last.rows, last.empty = span.End, last.rows+t.rows, last.empty+t.empty
		if a.Row.merge(&t.row, ""); a.JSON != nil && a.Row.fields() > schema.MaxColumns {
			return errManyKeys
		}
		return nil
	}
}

func (a *attempt) numberRows() {
	var empty int64
	for _, span := range a.Spans {
		empty += span.empty
	}
	// A row of empty cells is a spreadsheet's blank row, unless it may be a row of nulls: in a narrow table, or
	// in one where every column has nulls.
	if columns := a.Row.Members; empty > 0 && !a.Rules.KeepEmptyRows && len(columns) > 2 {
		a.CSV.SkipEmpty = slices.ContainsFunc(columns, func(g *Guess) bool { return g.Kinds&kindEmpty == 0 })
	}
	for i := range a.Spans {
		span := &a.Spans[i]
		if span.FirstRow, a.Rows = a.Rows, a.Rows+span.rows; span.empty > 0 && !a.CSV.SkipEmpty {
			a.Rows += span.empty
		}
	}
}
