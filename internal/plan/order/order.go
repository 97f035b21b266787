// Package order decides which rows go, in which order, into which batch.
//
// Everything here is a pure function, and the orders are a stored format: tickets and resume
// points stand for them. docs/order.md defines them, and the tickets in integration/orders1 pin them.
package order

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
)

// Order maps a position in the epoch to the index of a stored row.
type Order func(position int64) int64

// Block is a run of stored rows that is read together.
type Block struct{ Rows, Bytes int64 }

// DefaultWindow returns the shuffle window for a dataset of the given size.
func DefaultWindow(bytes int64) int64 {
	if bytes <= 16<<30 {
		return 16 << 30
	}
	return 4 << 30
}

// storedOrder is the order in which the rows are stored.
func storedOrder(position int64) int64 { return position }

// globalOrder mixes all rows at once. It does not depend on how they are stored.
func globalOrder(rows int64, seed, epoch uint64) Order {
	p := globalPermutation(rows, seed, epoch)
	return p.at
}

func globalPermutation(rows int64, seed, epoch uint64) permutation {
	return newPermutation(rows, orderKey(rows, seed, epoch))
}

// The stages derive their keys from the epoch's with these numbers, which windowedOrder leaves free.
const (
	sampleKey = -2 - iota
	mixKey
	groupKey
	retryKey
)

// RetrySeed returns the seed of another try at an epoch's order. Try 0 has the seed itself.
func RetrySeed(seed uint64, try int64) uint64 {
	if try == 0 {
		return seed
	}
	return derive(derive(seed, retryKey), try)
}

func orderKey(rows int64, seed, epoch uint64) uint64 {
	sum := sha256.Sum256(fmt.Appendf(nil, "flightsrv order 1 %d %d %d", rows, seed, epoch))
	return binary.LittleEndian.Uint64(sum[:])
}
