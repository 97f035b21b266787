package csvfile

import (
	"io"
	"strings"

	"github.com/flightsrv/flightsrv/convert/internal/format/text/chunk"
	"github.com/flightsrv/flightsrv/convert/internal/reading"
	"github.com/flightsrv/flightsrv/internal/fault"
)

// maxExtraLines is the most lines that are suspected of being units, or a footer.
const maxExtraLines = 5

// Ending holds the numbers of the last lines of a table. It is saved as JSON.
type Ending struct {
	Last      int64 // the last that is not blank
	LastTyped int64 // where the last row with a typed cell starts
}

func trimBlankEnd(data string) string { return strings.TrimRight(data, " \r\n\x1a") }

func lastLine(c *chunk.Chunk) int64 {
	if rows := trimBlankEnd(c.Data); rows != "" {
		return c.LineAt(len(rows))
	}
	return 0
}

// FooterAdvice returns the remedy to add to an error in a line near the last, or nil.
func FooterAdvice(r *reading.Rules, line, last int64) fault.Text {
	if line > last || last-line >= maxExtraLines {
		return nil
	}
	return fault.Textf("; if the table ends above this line, pass %s", skipFooter(r, last-line+1))
}

func skipFooter(r *reading.Rules, moreLines int64) fault.Text {
	given, _ := r.Footer()
	return fault.Option("skip_footer", int64(given)+moreLines)
}

// footerStart returns the offset of the last n lines. Blank lines at the very end do not count.
func footerStart(data string, n int) (start int) {
	for data = trimBlankEnd(data); n > 0; n-- {
		if start = strings.LastIndexAny(data, "\r\n") + 1; start == 0 {
			break
		}
		data = strings.TrimSuffix(strings.TrimSuffix(data[:start], "\n"), "\r")
	}
	return start
}

// WithoutFooter reads all but the last Lines of a stream.
type WithoutFooter struct {
	From  io.Reader
	Lines int

	held  string
	ready int // bytes of held that lie above the footer
	err   error
}

func (w *WithoutFooter) Read(p []byte) (int, error) {
	for w.ready == 0 {
		if w.err != nil {
			return 0, w.err
		}
		var more strings.Builder
		_, w.err = io.CopyN(&more, w.From, int64(max(chunk.Size, len(w.held))))
		w.held += more.String()
		if w.ready = footerStart(w.held, w.Lines); w.ready == 0 && len(w.held) > reading.MaxRecordBytes {
			w.err = fault.Errorf("its last %d lines are over the limit of %d MiB; give %s fewer", w.Lines, reading.MaxRecordBytes>>20, fault.Option("skip_footer"))
		} else if w.ready == 0 && w.err == nil && len(w.held) >= chunk.LongRecord {
			if chunk.LookAhead(&w.From).Runs(chunk.WatchLines(false), int64(reading.MaxRecordBytes)) {
				w.err = chunk.ErrLongRecord
			}
		}
	}
	n := copy(p, w.held[:w.ready])
	w.held, w.ready = w.held[n:], w.ready-n
	return n, nil
}
