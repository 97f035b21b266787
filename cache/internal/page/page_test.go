package page

import (
	"errors"
	"strings"
	"testing"

	"github.com/flightsrv/flightsrv/internal/part"
)

func TestAPageThatIsCutShortIsMalformed(t *testing.T) {
	p := part.Info{SHA256: strings.Repeat("ab", 32), Size: 1 << 30, Rows: 900, Blocks: []part.Block{{Rows: 400, Bytes: 1 << 23}, {Rows: 500, Bytes: 9}}}
	records, index := Records{}.Append(p), Index{}.Append(p.SHA256, []part.Info{p})
	for n := 1; n < len(records); n++ {
		_, all := records[:n].Parts()
		if _, one := records[:n].Find(1); !errors.Is(all, ErrMalformed) || !errors.Is(one, ErrMalformed) {
			t.Errorf("%d bytes of a record page gave %v and %v", n, all, one)
		}
	}
	for n := 1; n < len(index); n++ {
		if _, err := index[:n].Entries(); !errors.Is(err, ErrMalformed) {
			t.Errorf("%d bytes of an index page gave %v", n, err)
		}
	}
	if _, err := records.Find(2); !errors.Is(err, ErrMalformed) {
		t.Errorf("a block past the end gave %v", err)
	}
}
