package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"
)

const fromEnvironment = "from the environment"

// readEnvironment gives each flag that was not typed the value of its variable, if that is not
// empty. A flag that can be repeated takes each line; its help says "repeatable", unless it is a list.
func readEnvironment(flags *pflag.FlagSet) (err error) {
	flags.VisitAll(func(f *pflag.Flag) {
		name := "FLIGHTSRV_" + strings.ToUpper(strings.ReplaceAll(f.Name, "-", "_"))
		values := []string{os.Getenv(name)}
		if f.Changed || values[0] == "" || slices.Contains([]string{"help", "version", "cache", "server"}, f.Name) { // target.resolve reads the last two
			return
		}
		if _, isList := f.Value.(pflag.SliceValue); isList || strings.Contains(f.Usage, "repeatable") {
			values = strings.FieldsFunc(values[0], func(r rune) bool { return r == '\n' || r == '\r' })
		}
		for _, value := range values {
			if invalid, ok := errors.AsType[*pflag.InvalidValueError](flags.Set(f.Name, value)); ok && err == nil {
				if err = fmt.Errorf("%s: %w", name, invalid.Unwrap()); f.Value.Type() == "bool" {
					err = fmt.Errorf("%s: give true or false", name)
				}
			}
		}
		_ = flags.SetAnnotation(f.Name, fromEnvironment, []string{name}) // the flag exists
	})
	return err
}

// wasTyped reports whether a flag was on the command line. One environment may serve many commands,
// so a variable that does not apply is no mistake.
func wasTyped(flags *pflag.FlagSet, name string) bool {
	return flags.Changed(name) && flags.Lookup(name).Annotations[fromEnvironment] == nil
}
