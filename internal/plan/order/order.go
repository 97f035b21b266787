// Package order decides which rows go into which batch, with pure functions.
//
// Stored tickets and resume points depend on these orders, so they must never change.
// docs/order.md defines them and their terms: draw, lap, lane, pool and share.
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

func storedOrder(position int64) int64 { return position }

// globalOrder shuffles all rows at once. It does not depend on the blocks.
func globalOrder(rows int64, seed, epoch uint64) Order {
	p := globalPermutation(rows, seed, epoch)
	return p.at
}

func globalPermutation(rows int64, seed, epoch uint64) permutation {
	return newPermutation(rows, orderKey(rows, seed, epoch))
}

// Each stage derives its key with one of these. They are negative because tapes use the others.
const (
	sampleKey = -2 - iota
	mixKey
	groupKey
	retryKey
)

// RetrySeed returns the seed for another try at an epoch's order.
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
