package lex

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"
)

func FuzzStringsMatchEncodingJSON(f *testing.F) {
	for _, seed := range []string{`"a\\"`, `"\ud83d\ude00\/\b"`, `"\ud83d"`, `"\""`, `"\ud83d\u"`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, data string) {
		if !strings.HasPrefix(data, `"`) {
			return
		}
		l := Lexer{Data: data}
		got, want := l.Text(), ""
		if json.Unmarshal([]byte(data), &want) != nil || strings.ContainsRune(want, utf8.RuneError) {
			return // encoding/json replaces what we refuse
		}
		if got != want || l.Finish() != nil {
			t.Errorf("got %q, %v; want %q", got, l.Err, want)
		}
	})
}

// FuzzSkip checks that Skip consumes exactly the value that encoding/json reads.
func FuzzSkip(f *testing.F) {
	for _, seed := range []string{` {"a": [1, -2.5e+3, null], "\"": {}} `, `[[true],"]"]`, `[1. 'x\x41' np.float32(2) ...]`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, data string) {
		(&Lexer{Data: data, Python: true}).Skip() // must not panic
		l := Lexer{Data: data}
		got := l.Skip()
		if json.Unmarshal([]byte(data), new(any)) != nil || strings.Contains(strings.ToLower(data), `\ud`) || len(data) > 2000 {
			return // we refuse half a surrogate pair, and deep nesting
		}
		if got != strings.TrimSpace(data) || l.Finish() != nil {
			t.Errorf("got %q, %v", got, l.Err)
		}
	})
}
