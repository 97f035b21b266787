package suggest_test

import (
	"testing"

	"github.com/flightsrv/flightsrv/internal/ui/suggest"
)

func TestAmong(t *testing.T) {
	const all = "the names are id, label, pixels, mnist-train"
	for typed, want := range map[string]string{
		"pixles": `did you mean "pixels"?`,
		"lable":  `did you mean "label"?`,
		"ID":     `did you mean "id"?`,
		"mnist":  `did you mean "mnist-train"?`,
		"x":      all,
		"":       all,
		"tokens": all,
	} {
		if got := suggest.Among(typed, "names", []string{"id", "label", "pixels", "mnist-train"}); got != want {
			t.Errorf("%q: got %s, want %s", typed, got, want)
		}
	}
}
