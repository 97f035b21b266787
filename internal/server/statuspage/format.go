package statuspage

import (
	"fmt"
	"html/template"
	"math"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/flightsrv/flightsrv/internal/ui/display"
	"github.com/flightsrv/flightsrv/protocol"
)

const columnsShown = 40

func functions() template.FuncMap {
	return template.FuncMap{
		"name":     display.Name,
		"short":    display.ShortID,
		"comma":    humanize.Comma,
		"size":     display.Size,
		"whole":    func(x float64) int64 { return int64(math.Round(x)) },
		"percent":  func(share float64) int { return int(math.Round(100 * share)) },
		"rest":     func(share float64) float64 { return 1 - share },
		"clock":    func(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05 UTC") },
		"duration": duration,
		"columns":  columnsOf,
	}
}

// duration takes now for an end that is zero.
func duration(from, to, now time.Time) string {
	if to.IsZero() {
		to = now
	}
	if d := to.Sub(from); d < 10*time.Second {
		return fmt.Sprintf("%.1fs", d.Seconds())
	}
	return to.Sub(from).Round(time.Second).String()
}

// columnTable is the first columns and fields of a dataset.
type columnTable struct {
	Rows []columnRow
	More int
}

type columnRow struct {
	protocol.Column
	Path   string
	Charts []display.Chart
}

func columnsOf(columns []protocol.Column) (t columnTable) {
	t.add(columns, "")
	return t
}

func (t *columnTable) add(columns []protocol.Column, parent string) {
	for _, c := range columns {
		row := columnRow{Column: c, Path: parent + display.Name(c.Name)}
		if len(t.Rows) == columnsShown {
			t.More++
			continue
		}
		for _, h := range c.Lengths {
			row.Charts = append(row.Charts, display.ChartOf(h, 100)) // in percent
		}
		t.Rows = append(t.Rows, row)
		t.add(c.Fields, row.Path+".")
	}
}
