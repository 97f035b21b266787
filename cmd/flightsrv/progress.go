package main

import (
	"fmt"
	"os"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/flightsrv/flightsrv/convert"
)

const redrawEvery = 100 * time.Millisecond

// progressBar draws a conversion's stages on a terminal, and nothing elsewhere.
type progressBar struct {
	out            *os.File
	terminal       bool
	bar            *progressbar.ProgressBar
	started, drawn time.Time
}

func newProgressBar(out *os.File) *progressBar {
	return &progressBar{out: out, terminal: term.IsTerminal(int(out.Fd()))}
}

func (p *progressBar) show(now convert.Progress) {
	if !p.terminal {
		return
	}
	if now.Done == 0 && now.Rows == 0 { // a stage begins
		p.clear()
		p.started, p.drawn = time.Now(), time.Time{}
		p.bar = progressbar.NewOptions64(now.Total+1, // never full, since parts are synced after the last row
			progressbar.OptionSetWriter(p.out),
			progressbar.OptionSetWidth(12),
			progressbar.OptionSetElapsedTime(false),
			progressbar.OptionSetPredictTime(false))
		return
	}
	if time.Since(p.drawn) < redrawEvery {
		return
	}
	p.drawn = time.Now()
	p.bar.Describe(progressText(now, time.Since(p.started)))
	_ = p.bar.Set64(now.Done)
}

func progressText(now convert.Progress, elapsed time.Duration) string {
	left := time.Duration(float64(elapsed) * float64(now.Total-now.Done) / float64(max(now.Done, 1))).Round(time.Second)
	if now.Stage != convert.Converting {
		return fmt.Sprintf("%s %s, %s left", now.Stage, humanize.IBytes(uint64(now.Done)), left)
	}
	rate := int64(float64(now.Rows) / elapsed.Seconds())
	return fmt.Sprintf("%s %s rows, %s rows/s, %s left", now.Stage, humanize.Comma(now.Rows), humanize.Comma(rate), left)
}

func (p *progressBar) clear() {
	if p.bar != nil {
		_ = p.bar.Clear()
	}
}
