package tensor_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/flightsrv/flightsrv/internal/must"
	"github.com/flightsrv/flightsrv/schema/tensor"
)

// integration/test_head.py holds numbers to NumPy's own output. These are what NumPy lacks.
func TestString(t *testing.T) {
	point := arrow.StructOf(arrow.Field{Name: "x\n", Type: f32, Nullable: true}, arrow.Field{Name: "m", Type: arrow.MapOf(text, arrow.ListOf(arrow.ListOf(i32)))})
	for _, c := range []struct {
		view tensor.Tensor
		want string
	}{
		{tensor.Tensor{}, `null shape=() dtype=null`},
		{must.Get(view(f32, `[2]`).At(0)), `2.0 shape=() dtype=float32`},
		{must.Get(view(f64, `[0.30000000000000004]`).At(0)), `0.30000000000000004 shape=() dtype=float64`},
		{counting(0, 5), `[] shape=(0, 5) dtype=int32`},
		{view(arrow.ListOf(i32), `[[1,20,3],[],null,[null,4]]`), `
[[   1   20    3]
 []
 null
 [null    4]] shape=(4, None) dtype=int32`},
		{must.Get(view(arrow.ListOf(i32), `[null]`).At(0)), `null shape=(0,) dtype=int32`},
		{view(f64, `[1.5,"NaN","-Inf",null,-10]`), `[  1.5   nan  -inf  null -10. ] shape=(5,) dtype=float64`},
		{view(arrow.Null, `[null,null]`), `[null null] shape=(2,) dtype=null`},
		{view(arrow.FixedWidthTypes.Boolean, `[true,false]`), `[ true false] shape=(2,) dtype=bool`},
		{view(text, `["","\u001b[2J","`+strings.Repeat("é", 33)+`"]`), `["" "\x1b[2J" "` + strings.Repeat("é", 32) + `"...] shape=(3,) dtype=string`},
		{view(arrow.BinaryTypes.Binary, `["AP8=","`+strings.Repeat("AAAA", 10)+`"]`), `[0x00ff 0x` + strings.Repeat("00", 16) + `...(30 bytes)] shape=(2,) dtype=binary`},
		{view(&arrow.Decimal32Type{Precision: 5, Scale: 2}, `["-0.05","12"]`), `[-0.05 12.00] shape=(2,) dtype=decimal32(5, 2)`},
		{view(&arrow.Decimal128Type{Precision: 30, Scale: 2}, `["-0.05","1234567890123456789012.30"]`),
			`[                    -0.05 1234567890123456789012.30] shape=(2,) dtype=decimal128(30, 2)`},
		{view(&arrow.TimestampType{Unit: arrow.Millisecond}, `[1500]`), `[1970-01-01T00:00:01.5] shape=(1,) dtype=timestamp[ms]`},
		{view(point, `[{"x\n":null,"m":[{"key":"a","value":[[1],[2]]}]},null]`), `[{"x\n": null, m: {"a": [[1] [2]]}} null] shape=(2,) dtype=struct`},
		{counting(1, 10), `[[0 1 2 3 4 5 6 7 8 9]] shape=(1, 10) dtype=int32`},
		{counting(1, 11), `[[ 0  1  2 ...  8  9 10]] shape=(1, 11) dtype=int32`},
		{counting(7, 1, 200), `
[[[   0    1    2 ...  197  198  199]]

 [[ 200  201  202 ...  397  398  399]]

 [[ 400  401  402 ...  597  598  599]]

 ...

 [[ 800  801  802 ...  997  998  999]]

 [[1000 1001 1002 ... 1197 1198 1199]]

 [[1200 1201 1202 ... 1397 1398 1399]]] shape=(7, 1, 200) dtype=int32`},
	} {
		if got, want := c.view.String(), strings.TrimPrefix(c.want, "\n"); got != want {
			t.Errorf("got\n%s\nwant\n%s", got, want)
		}
	}
}

func TestPrintingDoesNoMoreForALargerTensor(t *testing.T) {
	work := func(x tensor.Tensor) float64 { return testing.AllocsPerRun(3, func() { _ = x.String() }) }
	for _, pair := range [][2]tensor.Tensor{
		{counting(100, 100), counting(2000, 2000)},
		{counting(1, slices.Repeat([]int{2}, 12)...), counting(1, slices.Repeat([]int{2}, 22)...)}, // no axis is long
	} {
		if small, large := work(pair[0]), work(pair[1]); large > 1.5*small {
			t.Errorf("%s takes %v allocations, and %s %v", pair[0].Shape(), small, pair[1].Shape(), large)
		}
	}
}
