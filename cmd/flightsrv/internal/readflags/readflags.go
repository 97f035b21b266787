// Package readflags gives each option of reading a flag, for the command line and for YAML lists.
package readflags

import (
	"encoding/csv"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/flightsrv/flightsrv/internal/wire/options"
	"github.com/flightsrv/flightsrv/protocol"
)

// New returns flags that fill in r.
func New(r *protocol.Reading) *pflag.FlagSet {
	flags := pflag.NewFlagSet("reading", pflag.ContinueOnError)
	for _, o := range options.All() {
		usage := strings.NewReplacer("<", "`", ">", "`").Replace(o.Help)
		if o.Only != "" {
			usage = o.Only + ": " + usage
		}
		if slices.Contains([]options.Form{options.Repeated, options.Decodings, options.Types, options.Stacks, options.Folders}, o.Form) {
			usage += "; repeatable"
		}
		define := flags.Func
		if o.Form == options.Switch {
			define = flags.BoolFunc
		}
		define(o.Flag, usage, func(text string) error { return set(o.Field(r), o.Form, text) })
	}
	return flags
}

// set parses one use of a flag into its field. Lists and maps grow with each use.
func set(field reflect.Value, form options.Form, text string) error {
	value, err := parse(form, text)
	if err != nil {
		return err
	}
	if field.Kind() == reflect.Pointer {
		field.Set(reflect.New(field.Type().Elem()))
		field = field.Elem()
	}
	switch parsed := reflect.ValueOf(value).Convert(field.Type()); {
	case field.Kind() == reflect.Map && !field.IsNil():
		for key, item := range parsed.Seq2() {
			if earlier := field.MapIndex(key); earlier.IsValid() && form == options.Folders {
				item = reflect.AppendSlice(earlier, item)
			} else if earlier.IsValid() {
				return fmt.Errorf("%q is given twice; give it once", key)
			}
			field.SetMapIndex(key, item)
		}
	case field.Kind() == reflect.Slice && form != options.Size:
		field.Set(reflect.AppendSlice(field, parsed))
	default:
		field.Set(parsed)
	}
	return nil
}

func parse(form options.Form, text string) (any, error) {
	switch form {
	case options.Switch:
		if on, err := strconv.ParseBool(text); err == nil { // as the command's other switches do
			return on, nil
		}
		return parseYesNo(text)
	case options.YesNo:
		return parseYesNo(text)
	case options.Count:
		n, err := strconv.Atoi(text)
		if err != nil {
			return nil, errors.New("give a whole number")
		}
		return n, nil
	case options.Repeated, options.Decodings:
		return []string{text}, nil
	case options.Names, options.OrderedNames, options.Marks:
		return parseNames(text)
	case options.Types:
		at := strings.LastIndex(strings.Replace(text, ", tz=", ", tz ", 1), "=") // a timestamp's zone has an = of its own
		if at <= 0 || at == len(text)-1 {
			return nil, errors.New("write COLUMN=TYPE, as in zip=string")
		}
		return map[string]string{text[:at]: text[at+1:]}, nil
	case options.Stacks:
		name, columns, _ := strings.Cut(text, "=")
		if name == "" || columns == "" {
			return nil, errors.New("write NAME=COLUMNS, as in pixels='pixel*'")
		}
		names, err := parseNames(columns)
		return map[string]protocol.Strings{name: names}, err
	case options.Folders:
		column, folder, _ := strings.Cut(text, "=")
		if column == "" || folder == "" {
			return nil, errors.New("write COLUMN=FOLDER, as in file_name=images")
		}
		return map[string]protocol.Strings{column: {folder}}, nil
	case options.Size:
		return parseSize(text)
	}
	return text, nil
}

// parseYesNo refuses 0 and 1, because in pandas header=0 means that the first line is the header.
func parseYesNo(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "yes", "true":
		return true, nil
	case "no", "false", "none":
		return false, nil
	}
	return false, errors.New("give yes or no")
}

func parseNames(text string) ([]string, error) {
	names, err := csv.NewReader(strings.NewReader(text)).Read()
	if err != nil {
		return nil, errors.New(`give names with commas between them, and put one that has a comma in "quotes"`)
	}
	return names, nil
}

func parseSize(text string) ([]int, error) {
	shape, err := protocol.ParseShape(strings.ReplaceAll(strings.Trim(text, `"`), "x", ","))
	if err != nil || len(shape) == 0 || len(shape) > 2 {
		return nil, errors.New("give a height and a width, such as 224,224, or the shorter side")
	}
	return shape, nil
}

// Arguments returns what to give a flag of this form for a list of values: one argument for each, or
// one for all of them.
func Arguments(form options.Form, values []string) []string {
	if !slices.Contains([]options.Form{options.Names, options.OrderedNames, options.Marks, options.Stacks, options.Size}, form) {
		return values
	}
	var line strings.Builder
	_ = csv.NewWriter(&line).WriteAll([][]string{values}) // a Builder cannot fail
	return []string{strings.TrimSuffix(line.String(), "\n")}
}
