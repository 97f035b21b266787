package source

import (
	"context"
	"errors"

	"github.com/flightsrv/flightsrv/convert/internal/reading"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/source/discover"
	"github.com/flightsrv/flightsrv/protocol"
)

// checkMargins fails if an option that leaves out totals or units is needed for some files, and would
// cut rows from others. It reads each file once more to tell.
func (p *Planner) checkMargins(ctx context.Context) error {
	if footer, _ := p.Rules.Footer(); footer > 0 {
		options := p.Rules.Reading
		options.SkipFooter = nil
		if err := p.checkNeededByAll(ctx, "--skip-footer", options); err != nil {
			return err
		}
	}
	if p.Rules.SkipAfterHeader > 0 {
		options := p.Rules.Reading
		options.SkipAfterHeader = 0
		return p.checkNeededByAll(ctx, "--skip-after-header", options)
	}
	return nil
}

// checkNeededByAll reads each file without the flag, and fails if some are then refused and others are not.
func (p *Planner) checkNeededByAll(ctx context.Context, flag string, without protocol.Reading) error {
	rules, err := reading.New(without)
	if err != nil || len(p.Files) == 1 {
		return err
	}
	var refused, accepted string
	for i, f := range p.Files {
		if (f.Format != discover.CSV && f.Format != discover.TSV) || p.Surveys[i].Text.Rows == 0 {
			continue
		}
		_, release, err := p.planApart(ctx, []int{i}, rules, func(fault.Text) {})
		release()
		switch {
		case err == nil:
			accepted = f.Path
		case errors.Is(err, fault.Invalid):
			refused = f.Path
		default:
			return err
		}
		if refused != "" && accepted != "" {
			return fault.Invalid.Errorf("%s suits %q, but would cut rows from %q; remove the extra lines from the files, or convert them apart", flag, refused, accepted)
		}
	}
	return nil
}
