package gather

import (
	"bytes"
	"math/rand/v2"
	"testing"
)

func TestCopyAheadIsACopy(t *testing.T) {
	rng, source := rand.New(rand.NewPCG(1, 2)), make([]byte, 1024)
	for i := range source {
		source[i] = byte(1 + rng.IntN(255))
	}
	for range 20_000 {
		got, want := make([]byte, len(source)), make([]byte, len(source))
		from, to, size := rng.IntN(100), rng.IntN(100), rng.IntN(400)
		copyAhead(got[to:][:size], source[from:], source[rng.IntN(100):][:rng.IntN(400)])
		if copy(want[to:][:size], source[from:]); !bytes.Equal(got, want) {
			t.Fatalf("%d bytes from %d to %d differ", size, from, to)
		}
	}
}
