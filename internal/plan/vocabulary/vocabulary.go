// Package vocabulary numbers the classes of a column, of which there may be millions.
//
// It uses flat arrays. They take a third of the memory of a map, and the garbage collector skips them.
package vocabulary

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"hash/maphash"
	"math"
	"slices"
	"strconv"
	"sync"

	"github.com/flightsrv/flightsrv/internal/column/cast"
	"github.com/flightsrv/flightsrv/internal/fault"
)

// Vocabulary is a list of distinct keys. A key is a class's text, or comes from AppendInteger.
// It is safe for concurrent reads.
type Vocabulary struct {
	Integers bool
	Longest  int // of the keys

	keys   []byte
	ends   []uint32 // of each key
	slots  []uint32 // a hash table of numbers plus one, at most half full
	seed   maphash.Seed
	digest func() string
}

// New returns an empty Vocabulary.
func New(integers bool) *Vocabulary {
	v := &Vocabulary{Integers: integers, slots: make([]uint32, 2), seed: maphash.MakeSeed()}
	v.digest = sync.OnceValue(func() string {
		sum := sha256.New()
		fmt.Fprintln(sum, integers, len(v.ends))
		_ = binary.Write(sum, binary.LittleEndian, v.ends) // cannot fail
		sum.Write(v.keys)
		return hex.EncodeToString(sum.Sum(nil)[:16])
	})
	return v
}

// AppendInteger appends an integer's key. Keys sort like their integers.
func AppendInteger(key []byte, n cast.Integer) []byte {
	if n.Negative {
		return binary.BigEndian.AppendUint64(append(key, 0), -n.Magnitude)
	}
	return binary.BigEndian.AppendUint64(append(key, 1), n.Magnitude)
}

// KeyOf returns the key of a class that is given as text.
func (v *Vocabulary) KeyOf(class string) ([]byte, error) {
	if !v.Integers {
		return []byte(class), nil
	} else if n, err := strconv.ParseUint(class, 10, 64); err == nil {
		return AppendInteger(nil, cast.Integer{Magnitude: n}), nil
	} else if n, err := strconv.ParseInt(class, 10, 64); err == nil {
		return AppendInteger(nil, cast.Integer{Magnitude: -uint64(n), Negative: n < 0}), nil
	}
	return nil, fault.Invalid.Errorf("the class %.60q is not an integer; list integers, or convert the column as text", class)
}

// AddText is Add for a class that is given as text.
func (v *Vocabulary) AddText(class string) (isNew bool, _ error) {
	key, err := v.KeyOf(class)
	if err != nil {
		return false, err
	}
	return v.Add(key)
}

// Value returns a class as a string or an integer.
func (v *Vocabulary) Value(number int) any {
	key := v.Key(number)
	if !v.Integers {
		return string(key)
	} else if key[0] == 1 {
		return binary.BigEndian.Uint64(key[1:])
	}
	return int64(binary.BigEndian.Uint64(key[1:]))
}

// Len returns the number of classes.
func (v *Vocabulary) Len() int { return len(v.ends) }

// KeyBytes returns the length of all the keys together.
func (v *Vocabulary) KeyBytes() int { return len(v.keys) }

// Footprint returns the bytes that the Vocabulary takes.
func (v *Vocabulary) Footprint() int64 { return int64(cap(v.keys) + 4*cap(v.ends) + 4*len(v.slots)) }

// Digest is equal for equal Vocabularies. Add nothing after calling it.
func (v *Vocabulary) Digest() string { return v.digest() }

// Key returns the key of a class.
func (v *Vocabulary) Key(number int) []byte {
	if number == 0 {
		return v.keys[:v.ends[0]]
	}
	return v.keys[v.ends[number-1]:v.ends[number]]
}

// Number returns the number of a key, or -1.
func (v *Vocabulary) Number(key []byte) int { return int(*v.slot(key)) - 1 }

// slot returns the slot that has a key, or else the empty one that it would get.
func (v *Vocabulary) slot(key []byte) *uint32 {
	mask := uint64(len(v.slots) - 1)
	for i := maphash.Bytes(v.seed, key); ; i++ {
		if slot := &v.slots[i&mask]; *slot == 0 || bytes.Equal(v.Key(int(*slot-1)), key) {
			return slot
		}
	}
}

// Add gives a key the next number, unless it has one.
func (v *Vocabulary) Add(key []byte) (isNew bool, _ error) {
	slot := v.slot(key)
	if *slot != 0 {
		return false, nil
	} else if len(v.keys)+len(key) >= math.MaxUint32 {
		return false, fault.Invalid.Errorf("its different values take over 4 GiB; encode a column of categories or ids")
	}
	v.keys, v.Longest = append(v.keys, key...), max(v.Longest, len(key))
	v.ends = append(v.ends, uint32(len(v.keys)))
	if *slot = uint32(len(v.ends)); 2*len(v.ends) > len(v.slots) {
		v.slots = make([]uint32, 2*len(v.slots))
		v.index()
	}
	return true, nil
}

// index fills slots, which must be empty.
func (v *Vocabulary) index() {
	for number := range v.ends {
		*v.slot(v.Key(number)) = uint32(number + 1)
	}
}

// Sort renumbers the classes: text in byte order, and integers by value.
func (v *Vocabulary) Sort() {
	order := make([]uint32, v.Len())
	for i := range order {
		order[i] = uint32(i)
	}
	slices.SortFunc(order, func(a, b uint32) int { return bytes.Compare(v.Key(int(a)), v.Key(int(b))) })
	keys := make([]byte, 0, len(v.keys))
	for i, number := range order {
		keys = append(keys, v.Key(int(number))...)
		order[i] = uint32(len(keys))
	}
	v.keys, v.ends = keys, order
	clear(v.slots)
	v.index()
}
