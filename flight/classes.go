package flight

import (
	"context"
	"errors"

	"github.com/flightsrv/flightsrv/internal/plan/vocabulary"
	"github.com/flightsrv/flightsrv/protocol"
)

// classPageBytes keeps a page under the 4 MiB that stock clients take, even if JSON escapes every byte.
const classPageBytes = 512 << 10

func (s *service) classes(ctx context.Context, source protocol.ClassSource, early reply) (any, error) {
	if len(source.Datasets) == 0 || source.Column == "" {
		return nil, invalid("classes action", errors.New(`"datasets" or "column" is missing; give both`))
	}
	page, bytes := protocol.ClassPage{Classes: []any{}}, 0
	err := s.loader.Planner.Classes(ctx, source, func(v *vocabulary.Vocabulary) error {
		for i := range v.Len() {
			if bytes += len(v.Key(i)) + 1; bytes > classPageBytes {
				if err := early(page); err != nil {
					return err
				}
				page.Classes, bytes = page.Classes[:0], len(v.Key(i))
			}
			page.Classes = append(page.Classes, v.Value(i))
		}
		return nil
	})
	return page, err
}
