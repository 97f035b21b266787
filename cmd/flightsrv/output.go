package main

import (
	"encoding/json"
	"fmt"
	"io"
	"text/tabwriter"
	"time"

	"github.com/flightsrv/flightsrv/internal/ui/display"
	"github.com/flightsrv/flightsrv/protocol"
)

// print writes value as JSON if that was asked for, and else calls text.
func (a *app) print(value any, text func(out io.Writer) error) error {
	if !a.asJSON {
		return text(a.stdout)
	}
	a.printed = true
	encoder := json.NewEncoder(display.JSON(a.stdout))
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

func (a *app) printLine(value any, line string) error {
	return a.print(value, func(out io.Writer) error {
		_, err := fmt.Fprintln(out, line)
		return err
	})
}

func newTable(out io.Writer) *tabwriter.Writer { return tabwriter.NewWriter(out, 0, 0, 2, ' ', 0) }

func timestamp(t time.Time) string { return t.Local().Format("2006-01-02 15:04:05 MST") }

func displayName(d protocol.Description) string {
	if d.Name == "" {
		return "(no name)"
	}
	return display.Name(d.Name)
}
