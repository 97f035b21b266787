package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/flightsrv/flightsrv/client"
	"github.com/flightsrv/flightsrv/internal/ui/display"
	"github.com/flightsrv/flightsrv/protocol"
)

const barWidth = 30

func (a *app) inspectCommand() *cobra.Command {
	var files bool
	command := a.onDataset(&cobra.Command{
		Use:   "inspect DATASET",
		Short: "Show a dataset's columns, and where it came from",
		Long: `Show a dataset's size and origin; each column's dtype, batch shape and nulls; and the lengths
on each dynamic dimension. DATASET is a name, an id or a unique id prefix.`,
		Example: "  flightsrv inspect digits",
	}, func(ctx context.Context, c *client.Client, dataset string) error {
		d, err := c.Inspect(ctx, dataset)
		if err == nil && files {
			err = c.ListFiles(ctx, &d)
		}
		if err != nil {
			return err
		}
		return a.print(d, func(out io.Writer) error {
			fmt.Fprint(out, headline(d), "\n", originText(d.Origin), skippedText(d), "\n")
			err := printColumns(out, d.Columns)
			printLengths(out, d.Columns, "")
			if files {
				printFiles(out, d)
			}
			return err
		})
	})
	command.Flags().BoolVar(&files, "files", false, "list the URLs of its Parquet files, however many there are")
	return command
}

func printFiles(out io.Writer, d protocol.Description) {
	if d.Groups == nil {
		fmt.Fprintf(out, "\nfiles\n  %s\n", strings.Join(d.FileURLs, "\n  "))
	}
	for _, g := range d.Groups {
		fmt.Fprintf(out, "\nfiles of %s\n  %s\n", display.FirstFew(g.Columns, 3), strings.Join(g.FileURLs, "\n  "))
	}
}

func headline(d protocol.Description) string {
	return fmt.Sprintf("%s: %s, %s%s\nid %s", displayName(d), display.Count(d.Rows, "row"), display.Size(d.Bytes), pinNote(d), d.ID)
}

func pinNote(d protocol.Description) string {
	if d.Pinned {
		return ", pinned"
	}
	return ""
}

func originText(o *protocol.Origin) string {
	if o == nil {
		return ""
	}
	text := display.Origin(o)
	if o.Map != nil {
		return text + ", " + timestamp(o.Time) + "\n" + originText(o.Map.From)
	}
	var options []string
	for _, column := range slices.Sorted(maps.Keys(o.Shapes)) {
		options = append(options, fmt.Sprintf("%s as %s", display.Name(column), o.Shapes[column]))
	}
	if o.DType != "" {
		options = append(options, "floats as "+display.Name(o.DType))
	}
	if o.Compression != "" {
		options = append(options, display.Name(o.Compression)+" compression")
	}
	if reading, _ := json.Marshal(o.Reading); len(reading) > len("{}") { // nothing in it can fail to encode
		options = append(options, "the options "+display.Message(string(reading)))
	}
	if text += "\nconverted " + timestamp(o.Time); options != nil {
		text += ", with " + strings.Join(options, ", ")
	}
	return text + "\n"
}

func skippedText(d protocol.Description) (text string) {
	const shownOfMap, shownFiles = 3, 20
	if d.Skipped == 0 {
		return ""
	}
	origin, count := cmp.Or(d.Origin, &protocol.Origin{}), display.Count(d.Skipped, "row")
	if origin.Map != nil {
		text = "\nthe map skipped " + count + "\n"
		for _, s := range origin.Map.Skipped[:min(len(origin.Map.Skipped), shownOfMap)] {
			text += fmt.Sprintf("  row %d: %s\n", s.Row, display.Name(s.Error))
		}
		return text
	}
	text = "\nskipped " + count + "\n"
	for _, s := range origin.Skipped[:min(len(origin.Skipped), shownFiles)] {
		text += "  " + display.Message(s.Error) + "\n"
	}
	if len(origin.Skipped) > shownFiles {
		text += fmt.Sprintf("  and %d more; --json lists the first thousand\n", d.Skipped-shownFiles)
	}
	return text
}

func printColumns(out io.Writer, columns []protocol.Column) error {
	table := newTable(out)
	fmt.Fprintln(table, "COLUMN\tDTYPE\tBATCH SHAPE\tNULLS")
	printFields(table, columns, "")
	return table.Flush()
}

func printFields(table io.Writer, columns []protocol.Column, indent string) {
	for _, c := range columns {
		shape := c.Shape.Batch().String()
		if c.MaxShape != nil {
			shape += ", at most " + c.MaxShape.Batch().String()
		}
		if c.SparseSize > 0 {
			shape += ", sparse " + protocol.Shape{c.SparseSize}.Batch().String()
		}
		if c.Classes != nil {
			shape += ", classes " + display.FirstFew(c.Classes, 3)
		}
		if c.Annotation != nil {
			shape += ", " + display.Name(c.Annotation.String())
		}
		if c.Filler != nil {
			shape += fmt.Sprint(", filler ", *c.Filler)
		}
		dtype := display.Name(c.DType)
		if c.StoredAs != "" {
			dtype += ", stored as " + display.Name(c.StoredAs)
		}
		nulls := humanize.Comma(c.Nulls)
		if c.InnerNulls > 0 {
			nulls += ", and " + humanize.Comma(c.InnerNulls) + " inside arrays"
		}
		fmt.Fprintf(table, "%s%s\t%s\t%s\t%s\n", indent, display.Name(c.Name), dtype, shape, nulls)
		printFields(table, c.Fields, indent+"  ")
	}
}

func printLengths(out io.Writer, columns []protocol.Column, parent string) {
	for _, c := range columns {
		for _, h := range c.Lengths {
			printChart(out, display.Name(parent+c.Name), display.ChartOf(h, barWidth))
		}
		printLengths(out, c.Fields, parent+c.Name+".")
	}
}

func printChart(out io.Writer, column string, c display.Chart) {
	labels, labelWidth := make([]string, len(c.Bars)), 0
	for i, bar := range c.Bars {
		if labels[i] = fmt.Sprint(bar.From); bar.To > bar.From {
			labels[i] += fmt.Sprint("-", bar.To)
		}
		labelWidth = max(labelWidth, len(labels[i]))
	}
	fmt.Fprintf(out, "\nlengths of %s on axis %d: min %d, mean %.1f, max %d\n", column, c.Axis, c.Min, c.Mean, c.Max)
	for i, bar := range c.Bars {
		fmt.Fprintf(out, "  %*s  %-*s  %s\n", labelWidth, labels[i], barWidth, strings.Repeat("#", bar.Height), humanize.Comma(bar.Count))
	}
}
