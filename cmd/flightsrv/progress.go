package main

import (
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/flightsrv/flightsrv/internal/ui/display"
	"github.com/flightsrv/flightsrv/protocol"
)

const (
	redrawEvery = 80 * time.Millisecond
	logEvery    = 5 * time.Second
)

// progressView shows how jobs are getting on. A terminal has a bar, for the oldest of them, and anything
// else a line for each now and then. It is safe for concurrent use.
type progressView struct {
	out *os.File

	mu     sync.Mutex
	bar    *progressbar.ProgressBar // nil without a terminal
	drawn  bool
	gauges []*gauge
}

// gauge follows one job.
type gauge struct {
	*progressView
	label        string
	first, last  protocol.Progress // of the stage
	began, shown time.Time
}

func newDisplay(out *os.File) *progressView {
	d := &progressView{out: out}
	if term.IsTerminal(int(out.Fd())) {
		d.bar = progressbar.NewOptions(101, // never full, since parts are synced after the last row
			progressbar.OptionSetWriter(out),
			progressbar.OptionSetWidth(12),
			progressbar.OptionSetElapsedTime(false),
			progressbar.OptionSetPredictTime(false))
	}
	return d
}

// newGauge returns a gauge, which the caller must close.
func (d *progressView) newGauge(label string) *gauge {
	d.mu.Lock()
	defer d.mu.Unlock()
	g := &gauge{progressView: d, label: label}
	if d.bar == nil { // a quick job adds nothing to a log
		g.shown = time.Now()
	}
	d.gauges = append(d.gauges, g)
	return g
}

// interject clears the bar away while write prints lines.
func (d *progressView) interject(write func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.drawn {
		_, d.drawn = d.bar.Clear(), false
	}
	write()
}

func (g *gauge) say(line string) {
	g.interject(func() { fmt.Fprintln(g.out, g.label+display.Message(line)) })
}

func (g *gauge) close() {
	g.interject(func() { g.gauges = slices.DeleteFunc(g.gauges, func(other *gauge) bool { return other == g }) })
}

func (g *gauge) show(now protocol.Progress) {
	g.mu.Lock()
	defer g.mu.Unlock()
	isNew := now.Stage != g.last.Stage || now.Done < g.last.Done
	if g.last = now; isNew {
		g.first, g.began = now, time.Now()
	}
	switch quiet := time.Since(g.shown); {
	case now.Stage == "":
	case g.bar == nil && quiet >= logEvery:
		g.shown = time.Now()
		fmt.Fprintf(g.out, "%s, %d%%\n", g.text(), percent(now))
	case g.bar != nil && quiet >= redrawEvery && g == g.gauges[0]:
		g.shown, g.drawn = time.Now(), true
		g.bar.Describe(g.text())
		_ = g.bar.Set(percent(now))
	}
}

// text measures from the first news of the stage, which may have been under way by then.
func (g *gauge) text() string {
	now, elapsed := g.last, time.Since(g.began).Seconds()
	amount := display.Size(now.Done)
	if now.Stage == protocol.Converting || now.Stage == protocol.Querying {
		amount = count(now.Rows, "row")
	}
	text := fmt.Sprintf("%s%s %s", g.label, now.Stage, amount)
	if now.Done == g.first.Done {
		return text
	}
	if now.Stage == protocol.Converting {
		text += fmt.Sprintf(", %s rows/s", humanize.Comma(int64(float64(now.Rows-g.first.Rows)/elapsed)))
	}
	left := elapsed * float64(now.Total-now.Done) / float64(now.Done-g.first.Done)
	return fmt.Sprintf("%s, %s left", text, time.Duration(left+0.5)*time.Second)
}

func percent(p protocol.Progress) int { return int(100 * p.Done / max(p.Total, 1)) }
