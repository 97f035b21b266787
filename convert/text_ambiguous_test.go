package convert_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

// ambiguous is a source that is refused with a message. remedies has pairs: the JSON of a Reading, and the columns that it gives.
type ambiguous struct {
	files    []string
	message  string
	remedies []string
}

func csv(text string) []string { return []string{"a.csv", text} }

func expectAmbiguous(t *testing.T, cases []ambiguous) {
	t.Helper()
	for _, c := range cases {
		expectRefusals(t, [][]string{slices.Concat(c.files, []string{c.message})})
		for remedy := range slices.Chunk(c.remedies, 2) {
			expectRows(t, [][]string{slices.Concat(c.files, remedy)})
		}
	}
}

func TestSpacesSeparateColumns(t *testing.T) {
	const aligned, table = "  a    b     c \n  5  162    60\n 10    2  \"7\"  \n", "a:int64=5|10 b:int64=162|2 c:int64=60|7"
	expectRows(t, [][]string{
		{"a.csv", "a b c\n5 162 60\n", "a:int64=5 b:int64=162 c:int64=60"},
		{"a.csv", "59 2 32.1\n48 1 21.6\n", "column_1:int64=59|48 column_2:int64=2|1 column_3:float64=32.1|21.6"},
		{"a.csv", "59 2 32.1", "column_1:int64=59 column_2:int64=2 column_3:float64=32.1"},
		{"a.csv", aligned, table},
		{"a.tsv", "# made by me\nReport\n\n" + aligned, table},
		{"a.csv", aligned, `{"delimiter":"space"}`, table},
		{"a.csv", "# x, y\n1.5 2\n3 4\n", "column_1:float64=1.5|3 column_2:int64=2|4"},
		{"a.csv", "name age n\n\"Al B\" 30 1\nBo 7 2\n", "name:string=Al B|Bo age:int64=30|7 n:int64=1|2"},
		{"a.csv", "\"a\" \"b c\"\n1 \"x\"\n", "a:int64=1 b c:string=x"},
		{"a.csv", "name  city\nAl    Rome\n", "name:string=Al city:string=Rome"},
		{"a.csv", "a b c\n1  3\n4 5 \n", `{"delimiter":"space"}`, "a:int64=1|4 b:int64=∅|5 c:int64=3|∅"},

		{"a.csv", "review text\nI liked it\nNo\nIt has 2 endings\n", "review text:string=I liked it|No|It has 2 endings"},
		{"a.csv", "text\ngood film\nbad film\n", "text:string=good film|bad film"},
		{"a.csv", "start time\n2024-01-01 10:00\n", "start time:timestamp[us]=2024-01-01T10:00:00"},
		{"a.csv", "full name\n", "full name:null="},
	})
	const either = `pass "delimiter": "space" for several, or "delimiter": "," for one`
	expectAmbiguous(t, []ambiguous{
		{csv("unit price\n1 234\n5 678\n"), either, []string{
			`{"delimiter":"space"}`, "unit:int64=1|5 price:int64=234|678", `{"delimiter":",","decimal":"."}`, "unit price:int64=1234|5678"}},
		{csv("full name\nAl Smith\nBo Jones\n"), either, []string{`{"delimiter":","}`, "full name:string=Al Smith|Bo Jones"}},
		{csv("name  city\nAl    New York\nBo    Rome\n"), either, nil},
		{csv("I have 2 cats\nYou own 3 dogs\n"), either, nil},
		{csv("price\n1 234\n56\n"), `pass "decimal": "." to read it as one, or "types": {"price":"string"}`, []string{
			`{"decimal":"."}`, "price:int64=1234|56", `{"types":{"price":"string"}}`, "price:string=1 234|56"}},
		{csv("a  b  c\n1  2  3\n4     6\n7  8  9\n"), "line 3: the table has 3 columns, but this row has 2", nil},
	})
}

func TestTotalsAndUnitsAreNotRows(t *testing.T) {
	const sales, table = "item,n\nx,10\ny,25\n", "item:string=x|y n:int64=10|25"
	const totals = `line 4: it seems to hold the totals of the rows above; pass "skip_footer": 1`
	footer, units := []string{`{"skip_footer":1}`, table}, []string{`{"skip_after_header":1}`, table}
	expectAmbiguous(t, []ambiguous{
		{csv(sales + "Total,35\n"), totals, footer},
		{csv(sales + "TOTAL:,99\r\n\r\n"), totals, footer},
		{csv(sales + ",35"), totals, footer},
		{csv(sales + "Total,7"), `or "skip_footer": 0 if it is a row`, []string{`{"skip_footer":0}`, "item:string=x|y|Total n:int64=10|25|7"}},
		{csv("item   n\nx      10\ny      25\nTotal  35\n"), totals, footer},
		{csv(sales + "Total,35\n\nSource: me,\n"), `pass "skip_footer": 3`, []string{`{"skip_footer":3}`, table}},
		{csv(sales + "(2 rows)\n"), `if the table ends above this line, pass "skip_footer": 1`, footer},
		{csv(sales + "z,see note\n"), `if the table ends above this line, pass "skip_footer": 1`, footer},
		{csv("id;x\n1;1.000,5\n2;2,25\n;1.002,75\n"), totals, []string{`{"skip_footer":1}`, "id:int64=1|2 x:float64=1000.5|2.25"}},
		{csv("k,n\na,3\nb,1\nc,4\nd,1\ne,5\nAll five,14\n"), "line 7: it seems to hold the totals", nil},
		{[]string{"a.csv.gz", gzipped("item,n\nx,10\nSum,10\n"), "b.csv", utf16(unicode.BigEndian, unicode.UseBOM, "item,n\ry,25\rSum,25\r")}, "line 3: it seems", footer},

		{csv("item,n\n,kg\nx,10\ny,25\n"), `line 2: column "n": "kg" stands above values that are not text; if the line holds units, pass "skip_after_header": 1`, units},
		{csv("item,n\r\nname,m2\r\nx,10\r\ny,25\r\n"), `pass "skip_after_header": 1`, units},
		{csv("item  n\n----  --\nx     10\ny     25\n"), `pass "skip_after_header": 1`, units},
		{csv("a,b\nkg,m\n1,2\n"), `pass "skip_after_header": 1`, []string{`{"skip_after_header":1}`, "a:int64=1 b:int64=2"}},
		{csv("item,n\nin kg\nx,10\ny,25\n"), `pass "skip_after_header": 1`, units},
	})
	expectRefusals(t, [][]string{
		{"a.csv", sales + "Total,35\nmade by me\n", `{"skip_footer":1}`, `pass "skip_footer": 2`},
		{"a.csv", "item,n\n,kg\nx,10\n", `{"types":{"n":"int8"}}`, `pass "skip_after_header": 1`},
	})
	expectRows(t, [][]string{
		{"a.csv", "k,n\na,1\nb,2\n,3\n", "k:string=a|b|∅ n:int64=1|2|3"},
		{"a.csv", "n,k\n10,a\n20,b\n30,\n", "n:int64=10|20|30 k:string=a|b|∅"},
		{"a.csv", "sex,n\nM,1\nTotal,1\nM,2\nTotal,2\n", "sex:string=M|Total|M|Total n:int64=1|1|2|2"},
	})
}

func TestAFooterIsFoundAfterManyChunks(t *testing.T) {
	const rows = 300_000
	text := "k,n\n" + strings.Repeat("abcd,2\r\n", rows) + fmt.Sprintf("Alle,%d\r\n", 2*rows)
	expectAmbiguous(t, []ambiguous{{[]string{"a.csv.zst", zstdPacked(text)}, fmt.Sprintf("line %d: it seems to hold the totals", rows+2), []string{
		`{"skip_footer":1,"columns":"n"}`, "n:int64=2" + strings.Repeat("|2", rows-1)}}})
}

func TestAFewCellsDoNotMakeAColumnText(t *testing.T) {
	expectAmbiguous(t, []ambiguous{
		{csv("n\n1\n?\n3\nmissing\n4\n"), `line 3: column "n": "?" would make the column text; pass "null": ["?","missing"] for missing values, or "types": {"n":"string"}`, []string{
			`{"null":["?","missing"]}`, "n:int64=1|∅|3|∅|4", `{"types":{"n":"string"}}`, "n:string=1|?|3|missing|4"}},
		{[]string{"a.csv", "d\n2024-01-01\n2024-01-02\n", "b.csv", "d\nunknown\n"}, `b.csv": line 2: column "d": "unknown"`, []string{
			`{"null":"unknown"}`, "d:date32=2024-01-01|2024-01-02|∅"}},
		{[]string{"a.csv", "x\n1.5\n2.5\n", "b.csv", "x\n?\n"}, `b.csv": line 2: column "x": "?"`, []string{`{"null":"?"}`, "x:float64=1.5|2.5|∅"}},
		{csv("x\n" + strings.Repeat("0.5\n", 20) + "<0.1\n0.5\n"), `line 22: column "x": "<0.1"`, nil},
		{csv("n\n1\n#DIV/0!\n2\n"), `pass "null": ["#DIV/0!"]`, []string{`{"null":"#DIV/0!"}`, "n:int64=1|∅|2"}},
		{csv("x\n5\n(1.5)\n(2)\n\"(1,300.5)\"\n(4)\n"), `line 3: column "x": "(1.5)" may be a negative number`, []string{`{"types":{"x":"string"}}`, "x:string=5|(1.5)|(2)|(1,300.5)|(4)"}},
		{csv("n\n5\n1-\n2-\n"), `line 3: column "n": "1-" may be a negative number`, nil},
		{csv("x\n0.5\nabout 3\n2\n"), `line 3: column "x": "about 3"`, nil},
		{csv("n\n1\n" + strings.Repeat("-\n", 20) + "2\n3\n"), `pass "null": ["-"] for`, nil},
		{csv("t\n2024-01-01 00:00Z\n2024-01-01 00:00\n"), `line 3: column "t": no one type holds`, nil},
		{csv("x\n9007199254740993\n0.5\n"), "no 64-bit type keeps", []string{`{"types":{"x":"float64"}}`, "x:float64=9.007199254740992e+15|0.5"}},
		{[]string{"a.tsv", "n\tx\n1\t27\n2\t8,20\n"}, `pass "decimal": "," to read it as a number, or "types": {"x":"string"}`, []string{
			`{"decimal":","}`, "n:int64=1|2 x:float64=27|8.2", `{"types":{"x":"string"}}`, "n:int64=1|2 x:string=27|8,20"}},
		{[]string{"a.jsonl", `{"a":"Paris"} {"a":42}`}, `pass "types": {"a":"json"}`, []string{`{"types":{"a":"json"}}`, `a:json="Paris"|42`}},
	})
	expectRows(t, [][]string{
		{"a.csv", "id,Ticket,Cabin\n1,B/7 1042,\n2,20417,D12\n3,31590,\n4,77012,T\n", "id:int64=1|2|3|4 Ticket:string=B/7 1042|20417|31590|77012 Cabin:string=∅|D12|∅|T"},
		{"a.csv", "id,mark\n1,5\n2,(1)\n3,(a)\n4,-\n5,()\n", "id:int64=1|2|3|4|5 mark:string=5|(1)|(a)|-|()"},
		{"a.csv", "zip\n02134\n90210\n10001\nnone known\n", "zip:string=02134|90210|10001|none known"},
	})
}

func TestOtherAmbiguitiesAreErrors(t *testing.T) {
	var keys strings.Builder
	for i := range 6000 {
		fmt.Fprintf(&keys, "{\"k%d\":1}\n", i)
	}
	expectAmbiguous(t, []ambiguous{
		{csv("city\n\xa3\xf3d\x9f\n"), `pass "encoding"`, []string{`{"encoding":"cp1250"}`, "city:string=Łódź"}},
		{csv(utf16(unicode.LittleEndian, unicode.IgnoreBOM, "a\n1\n")), `pass "encoding"`, []string{`{"encoding":"utf-16le"}`, "a:int64=1"}},
		{[]string{"a.tsv", "Go.\tVa!\nHi.\tSalut!\n"}, `pass "header": true or "header": false`, []string{`{"header":false}`, "column_1:string=Go.|Hi. column_2:string=Va!|Salut!"}},
		{[]string{"a.tsv", "a;b\n1;x\n"}, `pass "delimiter": ";"`, []string{`{"delimiter":";"}`, "a:int64=1 b:string=x", `{"delimiter":"tab","header":true}`, "a;b:string=1;x"}},
		{csv("Al,Rome\nBo,Oslo\n"), `pass "header": true or "header": false`, []string{`{"header":true}`, "Al:string=Bo Rome:string=Oslo"}},
		{csv("Run 7\n1,2,5\n4,5,6\n"), `pass "skip": 1`, []string{`{"skip":1}`, "column_1:int64=1|4 column_2:int64=2|5 column_3:int64=5|6"}},
		{[]string{"a.json", `{"n":2,"v":[1,2]}`}, `if the file is one row, pass "format": "jsonl"`,
			[]string{`{"format":"jsonl"}`, "n:int64=2 v:int64=[1,2]", `{"format":"json"}`, "n:int64=2 v:int64=[1,2]", `{"field":"v"}`, "value:int64=1|2"}},
		{[]string{"a.jsonl", keys.String()}, `choose some with "columns"`, []string{`{"columns":"k0"}`, "k0:int64=1" + strings.Repeat("|∅", 5999)}},
	})
	expectRows(t, [][]string{{"a.csv", "Name,Town\nAl,Rome\n", "Name:string=Al Town:string=Rome"}})
}
