package warmlist_test

import (
	"testing"

	"github.com/flightsrv/flightsrv/cmd/flightsrv/internal/warmlist"
)

func FuzzParse(f *testing.F) {
	f.Add([]byte("- {name: a, sources: [x/*.csv], pin: true, options: {shapes: {p: [8, null]}, null: [NA], types: {z: string}, resize: [2, 3]}}"))
	f.Add([]byte("x-o: &o {stack: {p: [a, b]}, header: no}\ndatasets:\n- {sources: 'sqlite:///a.db', options: *o}\n---\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		entries, _ := warmlist.Parse(data, "/lists")
		for _, e := range entries {
			if e.Err == nil && len(e.Sources) == 0 {
				t.Errorf("an entry has neither sources nor an error: %+v", e)
			}
		}
	})
}
