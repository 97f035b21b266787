package main

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// limitMemory makes the garbage collector keep the process within its budget. Some things are held whole even if they do not fit,
// such as a list of millions of files. The collector would then run without a pause, so the limit follows what is in use.
func limitMemory(budget int64) {
	debug.SetMemoryLimit(limitFor(budget, memoryInUse()))
	runtime.AddCleanup(new([32]byte), limitMemory, budget) // it runs after the next collection
}

func limitFor(budget, inUse int64) int64 {
	if inUse <= budget/10*9 {
		return budget
	}
	return inUse + inUse/4
}

// memoryInUse returns what the last collection could not free, with the runtime's own memory.
func memoryInUse() (bytes int64) {
	samples := []metrics.Sample{
		{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"}, {Name: "/memory/classes/metadata/other:bytes"},
		{Name: "/memory/classes/metadata/mspan/inuse:bytes"}, {Name: "/memory/classes/profiling/buckets:bytes"}, {Name: "/memory/classes/other:bytes"},
	}
	metrics.Read(samples)
	for _, s := range samples {
		if s.Value.Kind() == metrics.KindUint64 {
			bytes += int64(s.Value.Uint64())
		}
	}
	return bytes
}
