package index_test

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"testing"
)

// fingerprints returns entries like those of n source files.
func fingerprints(n int) map[string][]byte {
	entries := make(map[string][]byte)
	for i := range n {
		key := fmt.Sprintf("flushed 2049 %d 150000 1790000000000000000 1790000000000000000 /data/train/%d.jpg", 1_000_000+i, i)
		entries[key] = fmt.Appendf(nil, "%x", sha256.Sum256([]byte(key)))
	}
	return entries
}

func BenchmarkIndex(b *testing.B) {
	for _, size := range []int{1_000, 30_000, 300_000, 1_000_000} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			x, _ := newIndex(b)
			entries := fingerprints(size)
			x.Put(entries)
			keys := slices.Sorted(maps.Keys(entries))
			for name, keys := range map[string][]string{"get one": keys[size/2:][:1], "get all": keys} {
				b.Run(name, func(b *testing.B) {
					for b.Loop() {
						if got := x.Get(keys); len(got) != len(keys) {
							b.Fatalf("got %d of %d", len(got), len(keys))
						}
					}
				})
			}
			b.Run("put one", func(b *testing.B) {
				for b.Loop() {
					x.Put(map[string][]byte{"job 1": []byte("running")})
				}
			})
		})
	}
}
