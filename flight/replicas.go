package flight

import (
	"fmt"
	"hash/crc32"
	"math/bits"

	"github.com/apache/arrow-go/v18/arrow/flight"

	"github.com/flightsrv/flightsrv/internal/plan/order"
	"github.com/flightsrv/flightsrv/protocol"
)

// rankReplicas returns the sorted replicas in the order in which a shard should try them.
//
// Shards that read the same blocks share a replica: under order 2, those of one of its groups. Otherwise they are spread evenly.
// The choice stays the same from epoch to epoch. It differs between training runs, so that small runs do
// not all use one replica. If a replica fails, its shards are spread over the others.
func rankReplicas(uris []string, r protocol.Request, groups int) []*flight.Location {
	n := len(uris)
	if n == 0 {
		return nil
	}
	job := int(crc32.ChecksumIEEE(fmt.Appendln(nil, r.Sources()[0].Dataset, r.Seed)) >> 1)
	rank := rankOf(r.Shard, r.Shards)
	home := (job%n + rank*n/r.Shards) % n
	if groups > 0 {
		rank, home = r.Shard/groups, (job+r.Shard%groups)%n
	}
	ranked := []*flight.Location{{Uri: uris[home]}}
	for i := range n - 1 {
		ranked = append(ranked, &flight.Location{Uri: uris[(home+1+(rank+i)%(n-1))%n]})
	}
	return ranked
}

// rankOf sorts the shards by the lanes that they read. With the bits reversed, neighbours also
// share lanes in an epoch that has only a few.
func rankOf(shard, shards int) int {
	classes := order.LaneSets(shards)
	class := bits.Reverse(uint(shard%classes)) >> (bits.UintSize - bits.TrailingZeros(uint(classes)))
	return int(class)*(shards/classes) + shard/classes
}
