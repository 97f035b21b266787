package lease

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"maps"
	"slices"
	"strconv"
	"sync"

	"github.com/google/uuid"

	"github.com/flightsrv/flightsrv/internal/storage"
)

// Scopes is the folder in which collectors announce what they may delete.
const Scopes = "scopes/"

// Ref is the first 64 bits of a hash. If two hashes share one, a user waits or a file stays for no reason.
type Ref uint64

// RefOf returns the Ref of a SHA-256 in hex. Any other text, such as a lease's id, is hashed first.
func RefOf(text string) Ref {
	if len(text) == 2*sha256.Size {
		if n, err := strconv.ParseUint(text[:16], 16, 64); err == nil {
			return Ref(n)
		}
	}
	sum := sha256.Sum256([]byte(text))
	return Ref(binary.BigEndian.Uint64(sum[:]))
}

// Set is a sorted list of distinct Refs.
type Set []Ref

// NewSet sorts refs in place.
func NewSet(refs []Ref) Set {
	slices.Sort(refs)
	return slices.Compact(refs)
}

// SetOf returns the Refs of some texts.
func SetOf(texts ...string) Set {
	refs := make([]Ref, len(texts))
	for i, text := range texts {
		refs[i] = RefOf(text)
	}
	return NewSet(refs)
}

// Has reports whether r is in the set.
func (s Set) Has(r Ref) bool {
	_, found := slices.BinarySearch(s, r)
	return found
}

// Overlaps reports whether the set has any of other's Refs.
func (s Set) Overlaps(other Set) bool { return slices.ContainsFunc(other, s.Has) }

// Covers reports whether the set has all of other's Refs.
func (s Set) Covers(other Set) bool {
	return !slices.ContainsFunc(other, func(r Ref) bool { return !s.Has(r) })
}

// Encode returns eight bytes for each Ref, big-endian.
func (s Set) Encode() []byte {
	data := make([]byte, 0, 8*len(s))
	for _, r := range s {
		data = binary.BigEndian.AppendUint64(data, uint64(r))
	}
	return data
}

// DecodeSet is the inverse of Encode.
func DecodeSet(data []byte) Set {
	s := make(Set, len(data)/8)
	for i := range s {
		s[i] = Ref(binary.BigEndian.Uint64(data[8*i:]))
	}
	return s
}

// Announce saves a scope, and returns its id for a collector's lease. withdraw deletes it, and must be
// called even after an error.
func Announce(ctx context.Context, s storage.Store, scope Set) (id string, withdraw func(), _ error) {
	id = uuid.NewString()
	body := scope.Encode()
	sum := sha256.Sum256(body)
	return id, func() { remove(ctx, s, Scopes+id) }, s.Save(ctx, Scopes+id, append(body, sum[:]...))
}

// KnownScopes remembers the scopes of the collectors that are at work, since a scope never changes and
// can take megabytes. The zero value is ready, and it is safe for concurrent use.
type KnownScopes struct {
	mu   sync.Mutex
	byID map[string]Set
}

// inTheWay returns the collectors that may delete any of needs. That includes each one whose scope cannot be read.
func (k *KnownScopes) inTheWay(ctx context.Context, s storage.Store, collectors []Holder, needs Set) []Holder {
	k.mu.Lock()
	maps.DeleteFunc(k.byID, func(id string, _ Set) bool {
		return !slices.ContainsFunc(collectors, func(c Holder) bool { return c.Subject == id })
	})
	k.mu.Unlock()
	return slices.DeleteFunc(collectors, func(c Holder) bool {
		scope, ok := k.load(ctx, s, c.Subject)
		return ok && !scope.Overlaps(needs)
	})
}

func (k *KnownScopes) load(ctx context.Context, s storage.Store, id string) (scope Set, ok bool) {
	k.mu.Lock()
	scope, ok = k.byID[id]
	k.mu.Unlock()
	if ok || !IsID(id) {
		return scope, ok
	}
	data, err := s.Load(ctx, Scopes+id)
	body := data[:max(len(data)-sha256.Size, 0)]
	if sum := sha256.Sum256(body); err != nil || !bytes.Equal(sum[:], data[len(body):]) {
		return nil, false
	}
	scope = DecodeSet(body)
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.byID == nil {
		k.byID = make(map[string]Set)
	}
	k.byID[id] = scope
	return scope, true
}
