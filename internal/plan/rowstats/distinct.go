package rowstats

import (
	"context"

	"github.com/flightsrv/flightsrv/internal/part/scan"
	"github.com/flightsrv/flightsrv/internal/plan/vocabulary"
)

// Distinct adds all values of a text or integer field, in order of appearance. It calls grown after each block.
func Distinct(ctx context.Context, t *scan.Table, name string, into *vocabulary.Vocabulary, grown func() error) error {
	var key []byte
	return t.Scan(ctx, []scan.Ref{scan.Elements(t.Fields, name)}, func(b scan.Block) func() error {
		return func() error {
			cells := b.Cells[0]
			for i := range cells.Count() {
				if into.Integers {
					key = vocabulary.AppendInteger(key[:0], cells.Integer(i))
				} else {
					key = cells.Bytes(i)
				}
				if _, err := into.Add(key); err != nil {
					return err
				}
			}
			return grown()
		}
	})
}
