package main

import (
	"cmp"
	"fmt"
	"log/slog"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/flightsrv/flightsrv/cmd/flightsrv/internal/readflags"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/wire/options"
	"github.com/flightsrv/flightsrv/protocol"
)

// spellAsFlag words what a message mentions as this program's flags and commands.
func (a *app) spellAsFlag(span protocol.Span) string {
	if span.Action != "" {
		return "flightsrv " + span.Action
	}
	key := cmp.Or(span.Option, span.Setting)
	option := options.Option{Flag: strings.ReplaceAll(key, "_", "-")}
	if all := options.All(); key == "shapes" {
		option = options.Option{Flag: "shape", Form: options.Stacks}
	} else if i := slices.IndexFunc(all, func(o options.Option) bool { return o.Key == key }); i >= 0 {
		option = all[i]
	}
	flag, isKnown := a.flags[option.Flag]
	if !isKnown { // a key of head's --request
		return span.Text
	}
	name := "--" + option.Flag
	switch takesValue := flag.NoOptDefVal == ""; {
	case span.Value == nil, span.Value == true && !takesValue:
		return name
	case span.Value == false && !takesValue:
		return name + "=no"
	}
	var words []string
	for _, argument := range flagArguments(option.Form, span.Value) {
		words = append(words, name, shellWord(argument))
	}
	return strings.Join(words, " ")
}

// flagArguments returns one argument for each use of a flag that a JSON value needs.
func flagArguments(form options.Form, value any) (arguments []string) {
	switch value := value.(type) {
	case nil: // a dynamic dimension
		return []string{"?"}
	case bool:
		if form == options.YesNo {
			return []string{map[bool]string{true: "yes", false: "no"}[value]}
		}
	case float64:
		return []string{strconv.FormatFloat(value, 'f', -1, 64)}
	case []any:
		for _, item := range value {
			arguments = append(arguments, flagArguments(form, item)...)
		}
		return readflags.Arguments(form, arguments)
	case map[string]any:
		for _, column := range slices.Sorted(maps.Keys(value)) {
			arguments = append(arguments, column+"="+strings.Join(flagArguments(form, value[column]), ","))
		}
		return arguments
	}
	return []string{fmt.Sprint(value)}
}

var plainWord = regexp.MustCompile(`^[\w.,=:/@%+-]+$`)

// shellWord quotes a value, so that a remedy can be pasted into a shell.
func shellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

// logOptions make a log spell its errors and texts with flags.
func (a *app) logOptions(level slog.Level) *slog.HandlerOptions {
	return &slog.HandlerOptions{Level: level, ReplaceAttr: func(_ []string, attr slog.Attr) slog.Attr {
		switch value := attr.Value.Any().(type) {
		case error:
			return slog.String(attr.Key, fault.TextOf(value).Spell(a.spellAsFlag))
		case fault.Text:
			return slog.String(attr.Key, value.Spell(a.spellAsFlag))
		}
		return attr
	}}
}
