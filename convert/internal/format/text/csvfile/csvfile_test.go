package csvfile

import (
	"bytes"
	"encoding/csv"
	"io"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"

	"github.com/flightsrv/flightsrv/convert/internal/format/text/chunk"
	"github.com/flightsrv/flightsrv/convert/internal/reading"
)

// FuzzRecordsMatchEncodingCSV also checks that a cut at any length falls between two records.
func FuzzRecordsMatchEncodingCSV(f *testing.F) {
	f.Add("a,\"b\"\"\n\",\n\"\",c\n", uint(7))
	f.Fuzz(func(t *testing.T, data string, length uint) {
		standard := csv.NewReader(strings.NewReader(data))
		standard.FieldsPerRecord = -1
		want, err := standard.ReadAll()
		if err != nil || strings.Contains(data, "\r") {
			return
		}
		var got [][]string
		d, ends := &Dialect{Delimiter: ','}, map[int]bool{0: true}
		for r := (records{Dialect: d, data: data}); r.more() && err == nil; ends[r.at] = true {
			var texts []string
			err = r.next()
			for _, c := range r.cells {
				texts = append(texts, c.Text)
			}
			if data[r.start] != '\n' {
				got = append(got, texts)
			}
		}
		if cut := d.Cut(data[:min(length, uint(len(data)))]); err != nil || !reflect.DeepEqual(got, want) || !ends[cut] {
			t.Errorf("got %q, %v and a cut at %d; want %q", got, err, cut, want)
		}
	})
}

// FuzzCut checks the cuts of the dialects that encoding/csv lacks.
func FuzzCut(f *testing.F) {
	f.Add("a, \"b\\\"\n\"\r\n\"c\" ,d\r", uint(11), uint8(0), uint8(1), true)
	f.Add(" \"a\n\"  b\"\n", uint(5), uint8(1), uint8(0), true)
	f.Fuzz(func(t *testing.T, data string, length uint, delimiter, quote uint8, padded bool) {
		d := &Dialect{Delimiter: ", \t"[delimiter%3], Quote: []string{reading.Double, reading.Backslash, reading.NoQuotes}[quote%3], Padded: padded}
		ends := map[int]bool{0: true}
		for r := (records{Dialect: d, data: data}); r.more(); ends[r.at] = true {
			if r.next() != nil {
				return
			}
		}
		if cut := d.Cut(data[:min(length, uint(len(data)))]); !ends[cut] {
			t.Errorf("%+v cuts inside a record, at %d", d, cut)
		}
	})
}

func TestWithoutFooter(t *testing.T) {
	long := strings.Repeat("row\r\n", chunk.Size/2)
	for text, want := range map[string]string{
		"a\nb\nc\n": "a\n", "a\rb\rc": "a\r", "a\n\nc\n\n \n": "a\n", "a\nb\n": "", long + "b\r\nc\r\n": long,
	} {
		if got, err := io.ReadAll(&WithoutFooter{From: strings.NewReader(text), Lines: 2}); err != nil || string(got) != want {
			t.Errorf("%.20q: got %d bytes, %v; want %d", text, len(got), err, len(want))
		}
	}
}

func TestWordsFindTheBreaksThatBytesDo(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 20_000 {
		data := make([]byte, random.IntN(40))
		for i := range data {
			if data[i] = byte(random.Uint32()); random.IntN(16) == 0 {
				data[i] = ",-\n\v\r\x8a"[random.IntN(6)]
			}
		}
		from := random.IntN(len(data) + 1)
		want := from + bytes.IndexAny(append(data[from:], ','), ",\n\r")
		if got := nextBreak(string(data), from, ','); got != want {
			t.Fatalf("%q from %d: got %d, want %d", data, from, got, want)
		}
	}
}
