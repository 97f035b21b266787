package status

import (
	"fmt"
	"html/template"
	"math"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/flightsrv/flightsrv/internal/printable"
	"github.com/flightsrv/flightsrv/protocol"
)

const columnsShown = 40

func functions() template.FuncMap {
	return template.FuncMap{
		"name":     printable.Name,
		"short":    short,
		"comma":    humanize.Comma,
		"size":     func(bytes int64) string { return humanize.IBytes(uint64(bytes)) },
		"whole":    func(x float64) int64 { return int64(math.Round(x)) },
		"percent":  func(share float64) int { return int(math.Round(100 * share)) },
		"rest":     func(share float64) float64 { return 1 - share },
		"clock":    func(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05 UTC") },
		"duration": duration,
		"columns":  columnsOf,
	}
}

func short(id string) string { return id[:min(len(id), 12)] }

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
	Charts []chart
}

// chart is a histogram, with its axes numbered as in the batch shape.
type chart struct {
	protocol.Histogram
	Axis int
	Mean float64
	Bars []bar
}

type bar struct {
	From, To int
	Count    int64
	Height   int64 // in percent, rounded up so that a lone outlier shows
}

func columnsOf(columns []protocol.Column) (t columnTable) {
	t.add(columns, "")
	return t
}

func (t *columnTable) add(columns []protocol.Column, parent string) {
	for _, c := range columns {
		row := columnRow{Column: c, Path: parent + printable.Name(c.Name)}
		if len(t.Rows) == columnsShown {
			t.More++
			continue
		}
		for _, h := range c.Lengths {
			row.Charts = append(row.Charts, chartOf(h))
		}
		t.Rows = append(t.Rows, row)
		t.add(c.Fields, row.Path+".")
	}
}

func chartOf(h protocol.Histogram) chart {
	c, tallest, total := chart{Histogram: h, Axis: h.Dim + 1}, slices.Max(append([]int64{1}, h.Counts...)), int64(0)
	for i, n := range h.Counts {
		total += n
		c.Bars = append(c.Bars, bar{max(h.Start+i*h.Width, h.Min), min(h.Start+(i+1)*h.Width-1, h.Max), n, (100*n + tallest - 1) / tallest})
	}
	c.Mean = float64(h.Sum) / float64(max(total, 1))
	return c
}
