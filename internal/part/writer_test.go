package part_test

import (
	"bytes"
	"math/rand/v2"
	"reflect"
	"testing"

	"github.com/flightsrv/flightsrv/internal/column/columntest"
	"github.com/flightsrv/flightsrv/internal/part"
)

func TestWorkersDoNotChangeAPart(t *testing.T) {
	columntest.Seeds(t, 3, func(t *testing.T, r *rand.Rand) {
		few, rows := columntest.Random(r, 4, 100), make([]int, 20_000) // enough for chunks of many pages
		for i := range rows {
			rows[i] = r.IntN(few.Rows())
		}
		table := few.Take(rows)
		fields, block := few.Infer(t), table.Vectors()
		for _, c := range compressions {
			want := columntest.WriteBlocks(t, fields, c, block, block)
			var got bytes.Buffer
			w := part.NewWriter(&got, want.Layout, c)
			for _, w.Workers = range []int{8, 3} {
				columntest.Check(t, w.WriteBlock(block))
			}
			if info, err := w.Close(); err != nil || !bytes.Equal(got.Bytes(), want.Data) || !reflect.DeepEqual(info, want.Info) {
				t.Errorf("with compression %q, the part is %s, and not %s: %v", c, info.SHA256, want.Info.SHA256, err)
			}
		}
	})
}
