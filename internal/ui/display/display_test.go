package display_test

import (
	"reflect"
	"strings"
	"testing"

	"github.com/flightsrv/flightsrv/internal/ui/display"
	"github.com/flightsrv/flightsrv/protocol"
)

func TestUnprintableTextIsEscaped(t *testing.T) {
	asJSON := func(text string) string {
		var out strings.Builder
		if n, err := display.JSON(&out).Write([]byte(text)); n != len(text) || err != nil {
			t.Errorf("it wrote %d bytes: %v", n, err)
		}
		return out.String()
	}
	for _, c := range [][2]string{
		{display.Name("größe 2"), "größe 2"},
		{display.Name(""), `""`},
		{display.Name("a\tb"), `"a\tb"`},
		{display.Message("é\n\x1b[2J\u202e\xff"), `é\n\x1b[2J\u202e` + "\uFFFD"},
		{asJSON("[\"é\u202e\U000e0001\"]\n"), `["é\u202e\udb40\udc01"]` + "\n"},
	} {
		if c[0] != c[1] {
			t.Errorf("got %q, want %q", c[0], c[1])
		}
	}
}

func TestAChartShowsALoneOutlier(t *testing.T) {
	got := display.ChartOf(protocol.Histogram{Min: 5, Max: 13, Sum: 600, Start: 4, Width: 4, Counts: []int64{99, 0, 1}}, 8)
	want := display.Chart{Axis: 1, Min: 5, Max: 13, Mean: 6, Bars: []display.Bar{{5, 7, 99, 8}, {8, 11, 0, 0}, {12, 13, 1, 1}}}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
