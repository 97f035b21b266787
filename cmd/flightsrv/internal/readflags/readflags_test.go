package readflags_test

import (
	"reflect"
	"strings"
	"testing"

	"github.com/flightsrv/flightsrv/cmd/flightsrv/internal/readflags"
	"github.com/flightsrv/flightsrv/protocol"
)

func TestBooleanFlags(t *testing.T) {
	for flag, want := range map[string]protocol.Reading{
		"--header=yes":        {Header: new(true)},
		"--header=True":       {Header: new(true)},
		"--header=no":         {Header: new(false)},
		"--header=None":       {Header: new(false)},
		"--exif=false":        {EXIF: new(false)},
		"--per-file":          {PerFile: new(true)},
		"--per-file=no":       {PerFile: new(false)},
		"--keep-empty-rows=1": {KeepEmptyRows: true},
	} {
		var got protocol.Reading
		if err := readflags.New(&got).Parse([]string{flag}); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s gave %+v and %v", flag, got, err)
		}
	}
}

func TestAHeaderIsNotANumber(t *testing.T) {
	for _, text := range []string{"0", "1", "f", ""} {
		err := readflags.New(new(protocol.Reading)).Set("header", text)
		if err == nil || !strings.Contains(err.Error(), "give yes or no") {
			t.Errorf("--header=%s gave %v", text, err)
		}
	}
}
