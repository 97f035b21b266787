package text

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/flightsrv/flightsrv/convert/internal/format/text/csvfile"
	"github.com/flightsrv/flightsrv/convert/internal/format/text/jsonfile"
	"github.com/flightsrv/flightsrv/convert/internal/format/text/linefile"
	"github.com/flightsrv/flightsrv/convert/internal/reading"
)

// A watcher that missed an end would have a good file refused.
func TestAWatcherSeesEveryEndThatCutFinds(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for _, d := range []dialect{
		&csvfile.Dialect{Delimiter: ',', Quote: reading.Double}, &csvfile.Dialect{Delimiter: ',', Quote: reading.Backslash, CRIsText: true},
		&csvfile.Dialect{Delimiter: ',', Quote: reading.Double, Padded: true}, &csvfile.Dialect{Delimiter: ' ', Quote: reading.Double, Padded: true},
		&csvfile.Dialect{Delimiter: '\t', Quote: reading.NoQuotes},
		&jsonfile.Dialect{}, &jsonfile.Dialect{Value: "value"}, &jsonfile.Dialect{InArray: true},
		&linefile.Dialect{}, &linefile.Dialect{CRIsText: true}, &linefile.Dialect{Paragraphs: true}, &linefile.Dialect{Paragraphs: true, CRIsText: true},
	} {
		ends := 0
		for range 10_000 {
			text := make([]byte, 24)
			for i := range text {
				const alphabet = "\"\"\\,\n\r\t x{}[]"
				text[i] = alphabet[random.IntN(len(alphabet))]
			}
			split := random.IntN(12)
			if start := string(text[:split]); d.Cut(start) > 0 || strings.HasSuffix(start, "\r") || d.Cut(string(text)) == 0 {
				continue
			}
			mayEnd := d.Watch()
			if mayEnd(text[:split]); !mayEnd(text[split:]) {
				t.Fatalf("%+v misses the end in %q after %q", d, text[split:], text[:split])
			}
			ends++
		}
		if ends < 100 {
			t.Errorf("%+v was tried on only %d ends", d, ends)
		}
	}
}
