package main

import (
	"runtime"
	"testing"
)

func TestTheCollectorGetsRoomAboveWhatIsHeldWhole(t *testing.T) {
	held := make([]byte, 64<<20)
	runtime.GC()
	inUse := memoryInUse()
	runtime.KeepAlive(held)
	if limit := limitFor(32<<20, inUse); limit < 80<<20 {
		t.Errorf("with 64 MiB in use, the limit is %d", limit)
	}
	if limit := limitFor(2*inUse, inUse); limit != 2*inUse {
		t.Errorf("the limit is %d, although the budget of %d is enough", limit, 2*inUse)
	}
}
