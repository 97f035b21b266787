// Pythongen writes the options of reading as a Python module, to the path that it is given.
package main

import (
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/flightsrv/flightsrv/internal/wire/options"
)

const header = `# Code generated from protocol/reading.go by go generate. DO NOT EDIT.
"""The keywords of make_converter that say how a source becomes columns."""

from typing import Literal, TypedDict

from . import reading_forms as forms


class Reading(TypedDict, total=False):
`

// module annotates each keyword with the type that reading_forms.py has for its form.
func module() string {
	text := header
	for _, o := range options.All() {
		annotation := "forms."
		for word := range strings.SplitSeq(string(o.Form), "_") {
			annotation += strings.ToUpper(word[:1]) + word[1:]
		}
		if len(o.Choices) > 0 {
			annotation = `Literal["` + strings.Join(o.Choices, `", "`) + `"]`
		}
		text += fmt.Sprintf("    %s: %s\n", o.Key, annotation)
	}
	return text
}

func main() {
	if err := os.WriteFile(os.Args[1], []byte(module()), 0o666); err != nil {
		log.Fatal(err)
	}
}
