package units

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/flightsrv/flightsrv/convert/internal/format"
	"github.com/flightsrv/flightsrv/convert/internal/format/text"
	"github.com/flightsrv/flightsrv/convert/internal/reading"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/source"
	"github.com/flightsrv/flightsrv/protocol"
)

// settleText returns the Table of each file that has a survey of text, and nil for the others. The types come from all those files together.
func (b *Builder) settleText() (byFile []*text.Table, _ error) {
	var tables []*text.Table
	byFile = make([]*text.Table, len(b.Files))
	for i, s := range b.Surveys {
		if s.Text != nil {
			byFile[i] = &text.Table{Path: b.Files[i].Path, Survey: s.Text}
			tables = append(tables, byFile[i])
		}
	}
	if err := b.checkOptions(len(tables) > 0); err != nil {
		return nil, err
	}
	isJSON := func(t *text.Table) bool { return t.Survey.JSON != nil }
	if option := b.Rules.OptionFor("JSON"); option != "" && !slices.ContainsFunc(tables, isJSON) {
		return nil, source.Errorf(b.Files[0].Path, "it is not JSON, so %s does not apply; leave that out", fault.Option(option))
	}
	return byFile, text.InferTypes(tables, b.Rules)
}

// checkSkippedLines fails if an option that skips a footer, or lines after the header, is needed for some files, and would
// cut rows from others. It reads each file once more to find out.
func (b *Builder) checkSkippedLines(ctx context.Context) error {
	withoutFooter, withoutAfterHeader := b.Rules.Reading, b.Rules.Reading
	withoutFooter.SkipFooter, withoutAfterHeader.SkipAfterHeader = nil, 0
	footer, _ := b.Rules.Footer()
	return cmp.Or(b.checkNeededByAll(ctx, "skip_footer", footer, withoutFooter), b.checkNeededByAll(ctx, "skip_after_header", b.Rules.SkipAfterHeader, withoutAfterHeader))
}

// checkNeededByAll reads each file without an option that skips lines. It fails if some are then refused and others are not.
func (b *Builder) checkNeededByAll(ctx context.Context, option string, lines int, without protocol.Reading) error {
	rules, err := reading.New(without)
	if err != nil || lines == 0 || len(b.Files) == 1 {
		return err
	}
	var refused, accepted string
	for i, f := range b.Files {
		if t := b.Surveys[i].Text; f.Format.Kind != source.Text || t == nil || t.CSV == nil || t.Rows == 0 {
			continue
		}
		err := b.eachUnitApart(ctx, []int{i}, rules, func(fault.Text) {}, func(format.Unit, int, string) error { return nil })
		switch {
		case err == nil:
			accepted = f.Path
		case errors.Is(err, fault.Invalid):
			refused = f.Path
		default:
			return err
		}
		if refused != "" && accepted != "" {
			return fault.Invalid.Errorf("%s suits %q, but would cut rows from %q; remove the extra lines from the files, or convert them apart", fault.Option(option), refused, accepted)
		}
	}
	return nil
}
