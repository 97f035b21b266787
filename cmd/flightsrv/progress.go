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

// progressView shows the progress of jobs. On a terminal it draws a bar for the oldest job. Anywhere
// else it prints a line for each job every few seconds. It is safe for concurrent use.
type progressView struct {
	out *os.File

	mu    sync.Mutex
	bar   *progressbar.ProgressBar // nil without a terminal
	drawn bool
	jobs  []*jobProgress
}

// jobProgress follows one job.
type jobProgress struct {
	*progressView
	label        string
	first, last  protocol.Progress // of the stage
	began, shown time.Time
}

func newProgressView(out *os.File) *progressView {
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

// newJob returns a gauge, which the caller must close.
func (d *progressView) newJob(label string) *jobProgress {
	d.mu.Lock()
	defer d.mu.Unlock()
	g := &jobProgress{progressView: d, label: label}
	if d.bar == nil { // a quick job adds nothing to a log
		g.shown = time.Now()
	}
	d.jobs = append(d.jobs, g)
	return g
}

// printAbove hides the bar while write prints lines.
func (d *progressView) printAbove(write func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.drawn {
		_, d.drawn = d.bar.Clear(), false
	}
	write()
}

func (g *jobProgress) printLine(line string) {
	g.printAbove(func() { fmt.Fprintln(g.out, g.label+display.Message(line)) })
}

func (g *jobProgress) close() {
	g.printAbove(func() { g.jobs = slices.DeleteFunc(g.jobs, func(other *jobProgress) bool { return other == g }) })
}

func (g *jobProgress) show(now protocol.Progress) {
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
	case g.bar != nil && quiet >= redrawEvery && g == g.jobs[0]:
		g.shown, g.drawn = time.Now(), true
		g.bar.Describe(g.text())
		_ = g.bar.Set(percent(now))
	}
}

// text measures rates from the first update of the stage, since the stage may have begun before it.
func (g *jobProgress) text() string {
	now, elapsed := g.last, time.Since(g.began).Seconds()
	amount := display.Size(now.Done)
	if now.Stage == protocol.Converting || now.Stage == protocol.Querying {
		amount = display.Count(now.Rows, "row")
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
