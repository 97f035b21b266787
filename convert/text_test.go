package convert_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/flightsrv/flightsrv/convert"
	"github.com/flightsrv/flightsrv/internal/fault"
)

// Each case is the names and contents of files, and then what is expected.
func TestTextIsReadExactly(t *testing.T) {
	for _, c := range [][]string{
		{"a.csv", "a,b\n1,x\n2.5,y", "a:float64=1|2.5 b:string=x|y"},
		{"a.csv", "\xef\xbb\xbfa;b\r\n1;x,y\r\n\r\n2;z\r\n", "a:int64=1|2 b:string=x,y|z"},
		{"a.tsv", "a\tb,c\n1\t2\n\t\n", "a:int64=1|∅ b,c:int64=2|∅"},
		{"a.csv", "a,b\n\"x,\"\"y\"\"\r\nz\",5\" disk\n\"\",\n", "a:string=x,\"y\"\r\nz| b:string=5\" disk|∅"},
		{"a.csv", "code,phone,sex,country\n007,+44,F,NA\n8,+1,T,DE\n", "code:string=007|8 phone:string=+44|+1 sex:string=F|T country:string=NA|DE"},
		{"a.csv", "a,b,c\nNA,TRUE,nan\n 3,false,1\n", "a:int64=∅|3 b:bool=true|false c:float64=NaN|1"},
		{"a.csv", "a,b\n9007199254740993,18446744073709551615\n-1,0\n", "a:int64=9007199254740993|-1 b:uint64=18446744073709551615|0"},
		{"a.csv", "a,b,c\n9007199254740993,18446744073709551616,0x10\n0.5,1,1e999\n", "a:string=9007199254740993|0.5 b:string=18446744073709551616|1 c:string=0x10|1e999"},
		{"a.csv", "d,no\n1969-12-31,01/02/2024\n2024-02-29,2023-02-29\n", "d:date32=1969-12-31|2024-02-29 no:string=01/02/2024|2023-02-29"},
		{"a.csv", "t\n2024-01-01T03:00:00+02:00\n2024-01-01 00:00Z\n", "t:timestamp[us, tz=UTC]=2024-01-01T01:00:00Z|2024-01-01T00:00:00Z"},
		{"a.csv", "a\n1\n\n3\n", "a:int64=1|∅|3"},
		{"a.jsonl", `{"a":-Infinity,"b":"\"Infinity"}` + "\n\t\n", `a:float64=-Inf b:string="Infinity`},
		{"a.csv", ",0\n5,6\n", "column_1:int64=5 0:int64=6"},
		{"a.csv", "a,b\n", "a:null= b:null="},
		{"a.csv", "a,b\n1,\n", "b.csv", "b,a\nx,0.5\n", "a:float64=1|0.5 b:string=∅|x"},
		{"a.jsonl", "{\"a\":1}\n\n{\"b\":\"\\u00e9\",\"a\":2.5}\r\n", "a:float64=1|2.5 b:string=∅|é"},
		{"a.jsonl", `{"a":null}` + "\n" + `{"a":[]}` + "\n" + `{"a":[[1,2],null]}`, "a:int64=∅|[]|[[1,2],null]"},
		{"a.jsonl", `{"s":{"x":1}}` + "\n" + `{"s":null}` + "\n" + `{"s":{"y":true}}`, `s:struct={"x":1,"y":null}|∅|{"x":null,"y":true}`},
		{"a.jsonl", `{"a":NaN,"n":9007199254740993}`, "b.jsonl", "", "a:float64=NaN n:int64=9007199254740993"},
	} {
		f, want := newFixture(t, c[:len(c)-1]...), c[len(c)-1]
		if d, err := f.warm(convert.Options{}, "."); err != nil {
			t.Errorf("%q: %v", c[1], err)
		} else if got := f.dump(d); got != want {
			t.Errorf("%q:\n got %q\nwant %q", c[1], got, want)
		}
	}
}

func TestBadTextIsRefused(t *testing.T) {
	for _, c := range [][]string{
		{"a.csv", "a,b\n\"1\n\",2\n3\n", "line 4: it has 1 cells, but the header has 2"},
		{"a.csv", "a,b\n1,\"open\n", "line 2: a quote is never closed"},
		{"a.csv", "a\n\"x\"y\n", "line 2: text follows the closing quote"},
		{"a.csv", "a\ncaf\xe9\n", "line 2 is not UTF-8"},
		{"a.csv", "a,b\r1,2\r", "carriage return"},
		{"a.csv", "1.5,2\n3,4\n", "header seems to be missing"},
		{"a.csv", "Report,,\na,b,c\n1,2,3\n", "looks like a title"},
		{"a.csv", "sep=,\na,b\n1,2\n", "looks like a title"},
		{"a.csv", "a,a\n1,2\n", `two columns are named "a"`},
		{"a.csv", "a\n1\n", "b.csv", "a,b\n1,2\n", `b.csv" do not match: only the second has the column "b"`},
		{"a.csv", "a\n1\n", "b.jsonl", `{"a":[1]}`, `column "a" is int64 in the first and int64 of shape (None,) in the second`},
		{"a.csv", "a\n1\n", "b.csv.gz", "\x1f\x8b", `b.csv.gz": it is not Parquet`},
		{"a.jsonl", "{\"a\":1}\n{\"a\":", "line 2: "},
		{"a.jsonl", `[{"a":1}]`, "line 1: it holds a JSON array"},
		{"a.jsonl", `{"a":1,"a":2}`, `the key "a" twice`},
		{"a.jsonl", `{"a":0.5}` + "\n" + `{"a":9007199254740993}`, `line 2: column "a" holds integers that no one`},
		{"a.jsonl", `{"a":1.2.3}`, "1.2.3 is not a number"},
		{"a.jsonl", `{"s":{"a":[1]}}` + "\n" + `{"s":{"a":["x"]}}`, `line 2: column "s.a" holds both numbers and strings`},
		{"a.jsonl", `{"a":1}`, "b.jsonl", `{"a":true}`, `b.jsonl": from line 1 on: column "a" holds both`},
	} {
		_, err := newFixture(t, c[:len(c)-1]...).warm(convert.Options{}, ".")
		if want := c[len(c)-1]; !errors.Is(err, fault.Invalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", c[1], err, want)
		}
	}
}
