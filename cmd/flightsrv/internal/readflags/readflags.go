// Package readflags spells a protocol.Reading as flags, for the command line and for lists alike.
package readflags

import (
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/flightsrv/flightsrv/protocol"
)

// New returns flags that fill in r.
func New(r *protocol.Reading) *pflag.FlagSet {
	f := pflag.NewFlagSet("reading", pflag.ContinueOnError)
	f.Func("exclude", "leave out the files and folders that match `GLOB`, such as '*.txt'; repeatable", add(&r.Exclude))
	f.StringVar((*string)(&r.Split), "split", "", "take this `SPLIT` of a source that has several, such as train; all adds a column, and false looks for none")
	f.BoolFunc("per-file", "make each .npy file one row, labelled by its folder; with =no, its first axis is rows", yesOrNo(&r.PerFile))
	f.StringVar((*string)(&r.Like), "like", "", "take the columns, types and classes of this `DATASET`")
	f.Func("columns", "read only these `COL,COL`; * and ? are wildcards", addNames(&r.Columns))
	f.Func("type", "give a column a dtype, as `COL=float32` or 'pixel*=uint8'; repeatable", addByColumn(&r.Types, "COLUMN=TYPE, as in zip=string", strings.LastIndex,
		func(dtype string) (string, error) { return dtype, nil }))
	f.Func("stack", "make one array of many columns, as `NAME='pixel*'` or NAME=x,y,z; repeatable", addByColumn(&r.Stack, "NAME=COLUMNS, as in pixels='pixel*'", strings.Index, names))
	f.Func("sparse", "keep the Spark vectors of `COL` sparse; repeatable", add(&r.Sparse))
	f.Func("decode", "store the images of `COL` as uint8 tensors, or with COL=index a mask's ids; repeatable", add((*protocol.Strings)(&r.Decode)))
	f.Func("resize", "scale decoded images to `HEIGHT,WIDTH`", func(text string) (err error) {
		r.Resize, err = size(text)
		return err
	})
	f.Func("exif", "whether to turn decoded photos upright: `yes|no` (default yes)", yesOrNo(&r.EXIF))
	f.StringVar(&r.Query, "query", "", "the `SQL` that gives the rows, if the source is a database")
	f.StringVar(&r.QueryVersion, "query-version", "", "do not run the query again while this `TEXT` stays the same")

	f.StringVar(&r.Format, "format", "", "text: read it as `FORMAT`, whatever its name: csv, tsv or json")
	f.StringVar(&r.Encoding, "encoding", "", "text: its encoding's `NAME`, such as shift_jis")
	f.Func("null", "text: a `WORD` that means null, in any column; repeatable", add(&r.Null))
	f.StringVar(&r.Delimiter, "delimiter", "", "CSV: the `CHARACTER` between cells, or tab or space")
	f.StringVar(&r.Quote, "quote", "", "CSV: `HOW` a quote is written inside quotes: double, backslash, or none if quotes are text")
	f.Func("skip", "CSV: the number of `LINES` above the table", lineCount(&r.Skip))
	f.IntVar(&r.SkipAfterHeader, "skip-after-header", 0, "CSV: the number of `LINES` between the header and the rows, such as units")
	f.Func("skip-footer", "CSV: the number of `LINES` below the table, such as totals", lineCount(&r.SkipFooter))
	f.Func("header", "CSV: whether the first line names the columns: `yes|no`", yesOrNo(&r.Header))
	f.Func("column-names", "CSV: name the columns `A,B,C`", addNames(&r.ColumnNames))
	f.StringVar(&r.Decimal, "decimal", "", "text: the decimal `MARK`: . or ,")
	f.StringVar(&r.Dates, "dates", "", "text: the `ORDER` of day and month: dmy or mdy")
	f.BoolVar(&r.KeepEmptyRows, "keep-empty-rows", false, "CSV: read a line of nothing but delimiters as a row of nulls")
	return f
}

// Key returns the key in JSON and in lists that a flag stands for.
func Key(flag string) string {
	return cmp.Or(map[string]string{"type": "types"}[flag], strings.ReplaceAll(flag, "-", "_"))
}

// Spell returns the texts that give a flag a list of values.
func Spell(flag string, values []string) []string {
	if flag != "columns" && flag != "column-names" && flag != "stack" && flag != "resize" {
		return values
	}
	var line strings.Builder
	_ = csv.NewWriter(&line).WriteAll([][]string{values}) // a Builder cannot fail
	return []string{strings.TrimSuffix(line.String(), "\n")}
}

func add(to *protocol.Strings) func(string) error {
	return func(word string) error {
		*to = append(*to, word)
		return nil
	}
}

func lineCount(target **int) func(string) error {
	return func(text string) error {
		lines, err := strconv.Atoi(text)
		if *target = &lines; err != nil {
			return errors.New("give a number of lines")
		}
		return nil
	}
}

func yesOrNo(to **bool) func(string) error {
	return func(text string) error {
		answer, known := map[string]bool{"yes": true, "true": true, "no": false, "false": false, "none": false}[strings.ToLower(text)]
		if *to = &answer; !known {
			return errors.New("give yes or no")
		}
		return nil
	}
}

func names(text string) (protocol.Strings, error) {
	list, err := csv.NewReader(strings.NewReader(text)).Read()
	if err != nil {
		return nil, errors.New(`give names with commas between them, and put one that has a comma in "quotes"`)
	}
	return list, nil
}

func addNames(to *protocol.Strings) func(string) error {
	return func(text string) error {
		list, err := names(text)
		*to = append(*to, list...)
		return err
	}
}

// addByColumn reads NAME=VALUE, where find tells which = it is that parts them.
func addByColumn[T any](to *map[string]T, form string, find func(s, substring string) int, parse func(string) (T, error)) func(string) error {
	return func(text string) (err error) {
		at := find(strings.Replace(text, ", tz=", ", tz ", 1), "=")
		if at <= 0 || at == len(text)-1 {
			return errors.New("write " + form)
		}
		if _, repeated := (*to)[text[:at]]; repeated {
			return fmt.Errorf("%q is given twice; give it once", text[:at])
		}
		if *to == nil {
			*to = make(map[string]T)
		}
		(*to)[text[:at]], err = parse(text[at+1:])
		return err
	}
}

// size takes one number for a square.
func size(text string) ([]int, error) {
	shape, err := protocol.ParseShape(strings.ReplaceAll(strings.Trim(text, `"`), "x", ","))
	if err != nil || len(shape) == 0 || len(shape) > 2 {
		return nil, errors.New("give a height and a width, such as 224,224")
	}
	return []int{shape[0], shape[len(shape)-1]}, nil
}
