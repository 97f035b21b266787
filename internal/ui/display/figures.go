package display

import (
	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/flightsrv/flightsrv/protocol"
)

// Size returns "384 B" or "1.5 KiB".
func Size(bytes int64) string { return humanize.IBytes(uint64(bytes)) }

// Count returns "1 row" or "1,797 rows".
func Count[N int | int64](n N, noun string) string {
	return humanize.Comma(int64(n)) + " " + english.PluralWord(int(min(n, 2)), noun, "")
}

// ShortID abbreviates a dataset's id.
func ShortID(id string) string { return id[:min(len(id), 12)] }

// Chart is a histogram of lengths, ready to draw.
type Chart struct {
	Axis     int // numbered as in the batch shape
	Min, Max int
	Mean     float64
	Bars     []Bar
}

// Bar counts the lengths from From to To, both included.
type Bar struct {
	From, To int
	Count    int64
	Height   int // rounded up, so that a lone outlier shows
}

// ChartOf scales a histogram so that the tallest bar has the height full.
func ChartOf(h protocol.Histogram, full int64) Chart {
	var total, tallest int64
	for _, n := range h.Counts {
		total, tallest = total+n, max(tallest, n, 1)
	}
	c := Chart{Axis: h.Dim + 1, Min: h.Min, Max: h.Max, Mean: float64(h.Sum) / float64(max(total, 1))}
	for i, n := range h.Counts {
		from := h.Start + i*h.Width
		c.Bars = append(c.Bars, Bar{max(from, h.Min), min(from+h.Width-1, h.Max), n, int((full*n + tallest - 1) / tallest)})
	}
	return c
}
