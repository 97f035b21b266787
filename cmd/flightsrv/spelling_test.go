package main

import (
	"testing"

	"github.com/flightsrv/flightsrv/internal/fault"
)

func TestRemediesAreSpelledAsFlags(t *testing.T) {
	a := &app{}
	a.rootCommand()
	for want, text := range map[string]fault.Text{
		`--exclude`:                     fault.Option("exclude"),
		`--quote none`:                  fault.Option("quote", "none"),
		`--header no`:                   fault.Option("header", false),
		`--per-file`:                    fault.Option("per_file", true),
		`--per-file=no`:                 fault.Option("per_file", false),
		`--split false`:                 fault.Option("split", false),
		`--skip 1000000`:                fault.Option("skip", 1000000),
		`--delimiter ';'`:               fault.Option("delimiter", ";"),
		`--null NA --null 'it'\''s $x'`: fault.Option("null", []string{"NA", "it's $x"}),
		`--columns 'a,"b,c"'`:           fault.Option("columns", []string{"a", "b,c"}),
		`--resize 224,224`:              fault.Option("resize", []int{224, 224}),
		`--type 'zip code=string'`:      fault.Option("types", map[string]string{"zip code": "string"}),
		`--stack 'x=a*,b'`:              fault.Option("stack", map[string][]string{"x": {"a*", "b"}}),
		`--decode mask=index`:           fault.Option("decode", map[string]string{"mask": "index"}),
		`--shape 'x=?,5'`:               fault.Option("shapes", map[string][]any{"x": {nil, 5}}),
		`--disk-dir`:                    fault.Setting("disk_dir"),
		`flightsrv gc`:                  fault.Action("gc"),
		`"shuffle_window": 5`:           fault.Option("shuffle_window", 5),
	} {
		if got := text.Spell(a.spellAsFlag); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
