package text

import (
	"regexp"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/flightsrv/flightsrv/convert/internal/reading"
)

// paddedFraction matches 1.10, which is a version: no writer prints a float so.
var paddedFraction = regexp.MustCompile(`\.\d+0$`)

// Keys returns the values of one column that folder names give, where "" is a null. Only numbers and dates
// in their plainest forms are not text.
func Keys(column string, values []string, r *reading.Rules) (arrow.Array, error) {
	var g Guess
	for _, value := range values {
		k := cellKind(&g, cell{text: value}, r, func() int64 { return 0 })
		if paddedFraction.MatchString(value) {
			k = kindText
		} else if numberKind(value) != 0 {
			k = k.withPoint()
		}
		g.Kinds |= k
	}
	t, err := settler{Rules: r}.declared(&g, column)
	if err != nil {
		return nil, err
	} else if t == nil {
		t = scalarType(g.Kinds)
	}
	v := newValue(t, column, r, style{Dates: r.Dates}) // programs name the folders, with decimal points
	for _, value := range values {
		if err := v.appendCell(cell{text: value}); err != nil {
			return nil, err
		}
	}
	return v.array(), nil
}
