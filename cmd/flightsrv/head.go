package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/flightsrv/flightsrv/client"
	"github.com/flightsrv/flightsrv/internal/printable"
	"github.com/flightsrv/flightsrv/protocol"
)

const widestTable = 120

func (a *app) headCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "head DATASET",
		Short: "Print a dataset's first rows",
		Long: `Print a dataset's first rows, in stored order. Long axes and long text are cut.
With --json, every value is printed in full.`,
		Example:           "  flightsrv head digits -n 2 --columns pixels,label",
		Args:              takes(1, 1, "one DATASET"),
		ValidArgsFunction: a.completeDataset,
	}
	rows := command.Flags().Int64P("rows", "n", 5, "print the first `N` rows")
	columns := command.Flags().StringSlice("columns", nil, "print only these `COLUMNS`, in this order")
	_ = command.RegisterFlagCompletionFunc("columns", a.completeColumn)
	command.PreRunE = func(*cobra.Command, []string) error {
		if *rows < 0 {
			return errors.New("--rows cannot be negative; give the number of rows to print")
		}
		return nil
	}
	return a.withClient(command, func(ctx context.Context, c *client.Client, args []string) error {
		s, err := firstRows(ctx, c, client.Request{Dataset: args[0], Columns: *columns, Shuffle: new(false)}, *rows)
		if err != nil {
			return err
		}
		out := bufio.NewWriter(a.stdout)
		if a.asJSON {
			err = s.writeJSON(out)
		} else if !s.writeTable(out) {
			s.writeRows(out)
		}
		return errors.Join(err, out.Flush())
	})
}

// sample holds rows, each with a cell for every column.
type sample struct {
	columns []string
	rows    [][]client.Tensor
}

func firstRows(ctx context.Context, c *client.Client, r client.Request, n int64) (s sample, _ error) {
	plan, err := c.Plan(ctx, r)
	if err != nil || n == 0 {
		return sample{columns: plan.Request.Columns}, err
	}
	r, s.columns = plan.Request, plan.Request.Columns
	r.BatchSize = int(min(int64(r.BatchSize), n))
	r.Batches = protocol.Batches{Count: new((n-1)/int64(r.BatchSize) + 1)}
	for batch, err := range c.Batches(ctx, r) {
		if err != nil {
			return s, err
		}
		first := len(s.rows)
		s.rows = append(s.rows, make([][]client.Tensor, batch.NumRows())...)
		for _, name := range s.columns {
			column, err := batch.Tensor(name)
			if err != nil {
				return s, err
			}
			for i, cell := range column.Rows() {
				s.rows[first+i] = append(s.rows[first+i], cell)
			}
		}
	}
	s.rows = s.rows[:min(int64(len(s.rows)), n)]
	return s, nil
}

// writeTable writes nothing unless the rows are all scalars, and fit on a line.
func (s sample) writeTable(out io.Writer) (written bool) {
	var text strings.Builder
	table, cells := newTable(&text), make([]string, len(s.columns))
	for i, name := range s.columns {
		cells[i] = printable.Name(name)
	}
	fmt.Fprintln(table, strings.Join(cells, "\t"))
	for _, row := range s.rows {
		for i, cell := range row {
			if cell.Rank() > 0 {
				return false
			}
			cells[i] = cell.Text()
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	_ = table.Flush() // a Builder cannot fail
	tooWide := func(line string) bool { return utf8.RuneCountInString(line) > widestTable }
	if len(s.rows) > 0 && slices.ContainsFunc(strings.Split(text.String(), "\n"), tooWide) {
		return false
	}
	fmt.Fprint(out, text.String())
	return true
}

func (s sample) writeRows(out io.Writer) {
	width := 0
	for _, name := range s.columns {
		width = max(width, utf8.RuneCountInString(printable.Name(name)))
	}
	for i, row := range s.rows {
		if i > 0 {
			fmt.Fprintln(out)
		}
		fmt.Fprintln(out, "row", i)
		for j, cell := range row {
			text, label := cell.Text(), printable.Name(s.columns[j])
			if cell.Rank() > 0 && !cell.IsNull() {
				cell, _ = cell.Rectangular()
				text = cell.String()
			}
			for line := range strings.SplitSeq(text, "\n") {
				fmt.Fprintln(out, strings.TrimRight(fmt.Sprintf("  %-*s  %s", width, label, line), " "))
				label = ""
			}
		}
	}
}

// writeJSON gives each row one line, where indenting would give each element one.
func (s sample) writeJSON(out io.Writer) error {
	lines := make([]string, len(s.rows))
	for i, row := range s.rows {
		pairs := make([]string, len(row))
		for j, cell := range row {
			value, err := json.Marshal(cell)
			if err != nil {
				return err
			}
			pairs[j] = fmt.Sprintf("%s: %s", quote(s.columns[j]), value)
		}
		lines[i] = "\n  {" + strings.Join(pairs, ", ") + "}"
	}
	_, err := fmt.Fprintf(out, "[%s\n]\n", strings.Join(lines, ","))
	return err
}
