package pages

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/parquet"

	"github.com/flightsrv/flightsrv/internal/fault"
)

// ErrFarTime marks a valid time that only a coarser unit can hold.
var ErrFarTime = fault.Errorf("pass %s with the column and timestamp, to read microseconds", fault.Option("types"))

// converter writes Arrow's form of one value.
type converter func(dst, stored []byte) error

// converterFor returns nil if Arrow's value is the stored bytes, or only their low end.
func converterFor(t arrow.DataType, physical parquet.Type) converter {
	switch types := parquet.Types; {
	case t.ID() == arrow.TIMESTAMP && physical == types.Int96:
		unit := t.(*arrow.TimestampType).Unit
		return func(dst, stored []byte) error { return fromInt96(dst, stored, unit) }
	case !arrow.IsDecimal(t.ID()):
		return nil
	case physical == types.Int32, physical == types.Int64:
		return func(dst, stored []byte) error {
			extendSign(dst, copy(dst, stored))
			return nil
		}
	}
	return fromBigEndian
}

// extendSign fills a little-endian number from its nth byte on.
func extendSign(number []byte, n int) {
	for sign := byte(int8(number[n-1]) >> 7); n < len(number); n++ {
		number[n] = sign
	}
}

func fromBigEndian(dst, stored []byte) error {
	for len(stored) > len(dst) && stored[0] == byte(int8(stored[1])>>7) { // the first byte only repeats the sign
		stored = stored[1:]
	}
	if len(stored) == 0 || len(stored) > len(dst) {
		return errors.New("a decimal has no bytes, or more than its precision allows")
	}
	slices.Reverse(dst[:copy(dst, stored)])
	extendSign(dst, len(stored))
	return nil
}

// fromInt96 takes the nanoseconds of a day, and that day's Julian number.
// Before 1970, pyarrow counts the nanoseconds back from the next day.
func fromInt96(dst, stored []byte, unit arrow.TimeUnit) error {
	const julian1970, day = 2440588, int64(24 * time.Hour)
	nanos, days, step := int64(le.Uint64(stored)), int64(int32(le.Uint32(stored[8:])))-julian1970, int64(unit.Multiplier())
	value := days*(day/step) + nanos/step
	switch {
	case nanos <= -day || nanos >= day || nanos%step != 0:
		return fmt.Errorf("an INT96 time is %d ns into its day, which timestamp[%s] cannot hold", nanos, unit)
	case math.Abs(float64(days)*float64(day/step)-float64(value)) > 1<<62: // value has overflowed
		return fmt.Errorf("an INT96 time, %d days from 1970, is beyond timestamp[%s]; %w", days, unit, ErrFarTime)
	}
	le.PutUint64(dst, uint64(value))
	return nil
}
