package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"unicode/utf8"

	"github.com/flightsrv/flightsrv/client"
	"github.com/flightsrv/flightsrv/cmd/flightsrv/internal/warmlist"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/source/dburl"
	"github.com/flightsrv/flightsrv/internal/ui/display"
	"github.com/flightsrv/flightsrv/protocol"
)

// outcome is what became of one entry of a list.
type outcome struct {
	Name    string                `json:"name"`
	Sources []string              `json:"sources"`
	Status  string                `json:"status"` // converted, cached or failed
	Dataset *protocol.Description `json:"dataset,omitzero"`
	errorJSON
}

// warmList reports the entries in the list's order, each as soon as those before it have ended.
func (a *app) warmList(ctx context.Context, c *client.Client, path string, all client.WarmOptions, parallel int) error {
	entries, err := readList(path)
	if err != nil {
		return err
	}
	screen, width := newProgressView(a.stderr), 0
	labels, ended := make([]string, len(entries)), make([]chan outcome, len(entries))
	for i, e := range entries {
		if labels[i] = jobSubject(e.Name, redacted(e.Sources)); labels[i] == "" {
			labels[i] = fmt.Sprint("entry ", i+1)
		}
		width, ended[i] = max(width, utf8.RuneCountInString(labels[i])), make(chan outcome, 1)
	}
	go func() {
		slots := make(chan struct{}, min(parallel, len(entries)))
		for i, e := range entries {
			slots <- struct{}{}
			g := screen.newJob(labels[i] + ": ") // here, so that the bar follows the list's order
			go func() {
				ended[i] <- a.warmEntry(ctx, c, e, all, g)
				<-slots
			}()
		}
	}()

	outcomes, tally := make([]outcome, len(entries)), make(map[string]int)
	for i := range entries {
		o := <-ended[i]
		if outcomes[i] = o; !a.asJSON && ctx.Err() == nil {
			screen.printAbove(func() { fmt.Fprintf(a.stdout, "%-9s  %-*s  %s\n", o.Status, width, labels[i], o.detail()) })
		}
		tally[o.Status]++
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	err = a.printLine(outcomes, fmt.Sprintf("%d converted, %d cached, %d failed", tally["converted"], tally["cached"], tally["failed"]))
	if err == nil && tally["failed"] > 0 {
		return fmt.Errorf("%d of %s failed", tally["failed"], display.Count(len(entries), "dataset"))
	}
	return err
}

func redacted(sources []string) []string {
	shown := make([]string, len(sources))
	for i, source := range sources {
		shown[i] = dburl.Redact(source)
	}
	return shown
}

func readList(path string) ([]warmlist.Entry, error) {
	read := os.ReadFile
	if path == "-" {
		read = func(string) ([]byte, error) { return io.ReadAll(os.Stdin) }
	}
	data, err := read(path)
	if err != nil {
		return nil, fault.Invalid.Errorf("the list cannot be read: %w", err)
	}
	entries, err := warmlist.Parse(data, filepath.Dir(path))
	if err != nil {
		return nil, fault.Invalid.Errorf("list %q: %w", path, err)
	}
	return entries, nil
}

// warmEntry warms one entry. A switch such as --pin applies to all entries.
func (a *app) warmEntry(ctx context.Context, c *client.Client, e warmlist.Entry, all client.WarmOptions, g *jobProgress) outcome {
	result, o := outcome{Name: e.Name, Sources: redacted(e.Sources), Status: "failed"}, e.Options
	if e.Err != nil {
		g.close()
		result.errorJSON = describeError(fault.Invalid.Errorf("%w", e.Err), a.spellInList)
		return result
	}
	o.Pin, o.Preload, o.Upload, o.OptionalName = o.Pin || all.Pin, o.Preload || all.Preload, o.Upload || all.Upload, all.OptionalName
	o.Force = o.Force || all.Force
	d, err := a.warm(ctx, c, e.Sources, o, g)
	if err != nil {
		result.errorJSON = describeError(err, a.spellInList)
		return result
	}
	result.Name, result.Dataset, result.Status = d.Name, &d, "converted"
	if d.Cached {
		result.Status = "cached"
	}
	return result
}

// spellInList leaves an option as the protocol spells it, which is also YAML.
func (a *app) spellInList(span protocol.Span) string {
	if span.Option != "" {
		return span.Text
	}
	return a.spellAsFlag(span)
}

func (o outcome) detail() string {
	if d := o.Dataset; d != nil {
		return fmt.Sprintf("%s, %s, %s%s", display.ShortID(d.ID), display.Count(d.Rows, "row"), display.Size(d.Bytes), pinNote(*d))
	}
	return display.Message(o.Error)
}
