package database

import (
	"encoding/json"
	"testing"
	"unicode/utf8"
)

func TestOnlyOneStatementRuns(t *testing.T) {
	for query, want := range map[string]string{
		"SELECT 1; -- done;":                             "SELECT 1",
		`SELECT ';', 'it''s;', "a;" /* ; */ FROM [b;];;`: `SELECT ';', 'it''s;', "a;" /* ; */ FROM [b;]`,
		"SELECT 1; SELECT 2":                             "",
		"SELECT 1 -- '\n; SELECT '2'":                    "",
	} {
		if got, err := onlyStatement(query); got != want || (err != nil) != (want == "") {
			t.Errorf("%q: got %q, %v", query, got, err)
		}
	}
}

func TestStringsAreValidJSON(t *testing.T) {
	for r := range rune(utf8.RuneSelf + 1) {
		var got string
		if err := json.Unmarshal(appendString(nil, string(r)), &got); err != nil || got != string(r) {
			t.Errorf("%q: got %q, %v", r, got, err)
		}
	}
}
