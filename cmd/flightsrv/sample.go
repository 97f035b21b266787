package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/flightsrv/flightsrv/client"
	"github.com/flightsrv/flightsrv/internal/ui/display"
)

const widestTable = 120

// sample holds rows, each with a cell for every column.
type sample struct {
	columns []string
	rows    [][]client.Tensor
}

// add appends the rows of a batch.
func (s *sample) add(batch *client.Batch) error {
	first := len(s.rows)
	s.rows = append(s.rows, make([][]client.Tensor, batch.NumRows())...)
	for j, field := range batch.Schema().Fields() {
		column, err := client.NewTensor(field, batch.Column(j))
		if err != nil {
			return err
		}
		for i, cell := range column.Rows() {
			s.rows[first+i] = append(s.rows[first+i], cell)
		}
	}
	return nil
}

// write prints JSON, or else a table if the rows fit one.
func (s sample) write(to io.Writer, asJSON bool) (err error) {
	out := bufio.NewWriter(to)
	if asJSON {
		err = s.writeJSON(display.JSON(out))
	} else if !s.writeTable(out) {
		s.writeRows(out)
	}
	return errors.Join(err, out.Flush())
}

// writeTable writes nothing unless the rows are all scalars, and fit on a line.
func (s sample) writeTable(out io.Writer) (written bool) {
	var text strings.Builder
	table, cells := newTable(&text), make([]string, len(s.columns))
	for i, name := range s.columns {
		cells[i] = display.Name(name)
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
		width = max(width, utf8.RuneCountInString(display.Name(name)))
	}
	for i, row := range s.rows {
		if i > 0 {
			fmt.Fprintln(out)
		}
		fmt.Fprintln(out, "row", i)
		for j, cell := range row {
			text, label := cell.Text(), display.Name(s.columns[j])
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
			key, _ := json.Marshal(s.columns[j]) // a string cannot fail to encode
			pairs[j] = fmt.Sprintf("%s: %s", key, value)
		}
		lines[i] = "\n  {" + strings.Join(pairs, ", ") + "}"
	}
	_, err := fmt.Fprintf(out, "[%s\n]\n", strings.Join(lines, ","))
	return err
}
