package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/flightsrv/flightsrv/client"
	"github.com/flightsrv/flightsrv/internal/ui/display"
	"github.com/flightsrv/flightsrv/protocol"
)

func (a *app) gcCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "gc",
		Short: "Delete leftovers and superseded versions, and evict datasets",
		Long: `Delete what crashed and interrupted conversions have left, and superseded datasets that were never
streamed. A dataset is superseded once its name, or its source, has moved on to a newer one. If it was
streamed, a checkpoint may need it, so it goes only with --superseded. The other limits evict datasets, names
and all, from the least recently used on. One that is pinned, being read or being written always stays.`,
		Example: `  flightsrv gc
  flightsrv gc --superseded 30d
  flightsrv gc --max-size 500GiB --older-than 30d --dry-run`,
		Args: argCount(0, 0, "no arguments"),
	}
	var o client.GCOptions
	command.Flags().Func("max-size", "evict the least recently used datasets until the rest fit in `SIZE`", func(text string) error {
		bytes, err := parseSize(text, 0)
		o.MaxSize = &bytes
		return err
	})
	durationFlag(command.Flags(), &o.OlderThan, "older-than", "evict the datasets that have not been used for `TIME`, such as 12h or 30d")
	durationFlag(command.Flags(), &o.Superseded, "superseded", "evict the datasets that have been superseded, and not used, for `TIME`, even if they were streamed")
	addGrace(command.Flags(), &o.Grace)
	command.Flags().BoolVar(&o.DryRun, "dry-run", false, "only print what would be deleted")

	return a.withClient(command, func(ctx context.Context, c *client.Client, _ []string) error {
		done, err := c.GC(ctx, o)
		if err != nil {
			return err
		}
		if o.MaxSize != nil && done.Bytes > *o.MaxSize {
			defer fmt.Fprintf(a.stderr, "warning: what has to stay takes more than %s\n", display.Size(*o.MaxSize))
		}
		return a.print(done, func(out io.Writer) error { return printCollection(out, done) })
	})
}

func printCollection(out io.Writer, c protocol.Collection) error {
	deleted, kept, freed := "deleted", "kept", "freed"
	if c.DryRun {
		deleted, kept, freed = "would delete", "would keep", "would free"
	}
	table := newTable(out)
	for i, d := range slices.Concat(c.Deleted, c.Kept) {
		verb, why := deleted, "frees "+display.Size(d.Bytes)+"; last used "+timestamp(d.LastUsed)
		if i >= len(c.Deleted) {
			verb, why = kept, cmp.Or(keptBecause[d.Reason], string(d.Reason))
		} else if d.Reason == protocol.Superseded {
			why = "superseded; " + why
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", verb, cmp.Or(display.FirstFew(d.Names, 3), "(no name)"), display.ShortID(d.ID), why)
	}
	var what []string
	if len(c.Deleted) > 0 {
		what = append(what, display.Count(len(c.Deleted), "dataset"))
	}
	if c.Leftovers > 0 {
		what = append(what, display.Count(c.Leftovers, "leftover file"))
	}
	summary := "nothing to delete"
	if what != nil {
		summary = fmt.Sprintf("%s %s, from %s", freed, display.Size(c.Freed), strings.Join(what, " and "))
	}
	fmt.Fprintf(table, "%s; that leaves %s\n", summary, display.Size(c.Bytes))
	if c.Claimed > 0 {
		fmt.Fprintf(table, "%s of that belongs to conversions that are running, or were within the last 30 s\n", display.Size(c.Claimed))
	}
	if c.Unfinished > 0 {
		fmt.Fprintf(table, "%s of that is pieces that a map or a source may use again; those of unfinished runs stay for 7 days, or as --older-than says\n", display.Size(c.Unfinished))
	}
	if c.Superseded > 0 {
		fmt.Fprintf(table, "that includes %s, which a program or a checkpoint may need; see --superseded\n", display.Count(c.Superseded, "superseded dataset"))
	}
	return table.Flush()
}

var keptBecause = map[protocol.Reason]string{
	protocol.Pinned: "it is pinned",
	protocol.InUse:  "it is being read or written",
	protocol.Recent: "a stream has just read it; see --grace",
}
