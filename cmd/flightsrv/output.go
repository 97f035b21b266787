package main

import (
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/flightsrv/flightsrv/protocol"
)

const shortID = 12

func addJSONFlag(command *cobra.Command) *bool {
	return command.Flags().Bool("json", false, "print one JSON document")
}

func printJSON(out io.Writer, value any) error {
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

func newTable(out io.Writer) *tabwriter.Writer { return tabwriter.NewWriter(out, 0, 0, 2, ' ', 0) }

// printDescription prints a headline, then the columns with their batch shapes.
func printDescription(out io.Writer, d protocol.Description, verb string) error {
	fmt.Fprintf(out, "%s%s: %s rows, %s\nid %s\n\n", verb, displayName(d), humanize.Comma(d.Rows), humanize.IBytes(uint64(d.Bytes)), d.ID)
	table := newTable(out)
	fmt.Fprintln(table, "COLUMN\tDTYPE\tBATCH SHAPE")
	printColumns(table, d.Columns, "")
	return table.Flush()
}

func printColumns(table io.Writer, columns []protocol.Column, indent string) {
	for _, c := range columns {
		shape := c.Shape.Batch().String()
		if c.MaxShape != nil {
			shape += ", at most " + c.MaxShape.Batch().String()
		}
		fmt.Fprintf(table, "%s%s\t%s\t%s\n", indent, printable(c.Name), printable(c.DType), shape)
		printColumns(table, c.Fields, indent+"  ")
	}
}

func displayName(d protocol.Description) string {
	if d.Name == "" {
		return "(no name)"
	}
	return printable(d.Name)
}

// printable keeps text from a source from moving the cursor or breaking a table.
func printable(text string) string {
	if text == "" || strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return strconv.Quote(text)
	}
	return text
}
