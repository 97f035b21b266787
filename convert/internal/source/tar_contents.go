package source

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/flightsrv/flightsrv/convert/internal/reading"
	"github.com/flightsrv/flightsrv/internal/source/discover"
	"github.com/flightsrv/flightsrv/protocol"
)

// tarContents notes what tells a WebDataset from another archive.
type tarContents struct {
	members, samples int
	first            member
	firstColumns     []string          // those of the first sample
	holders          map[string]string // for each column, its first member

	table      string // a member that is a table, if any
	onlyTables bool   // every member is a table or a text

	unmatched string // the current sample's first member, until the sample shows one of firstColumns
	strayDot  string // an unmatched member whose cause seems to be a dot in a name

	splits  map[string]bool // that the members' paths name
	outside bool            // a member is in none of them
}

func (m member) name() string { return m.key + "." + m.column }

func (c *tarContents) note(m member) {
	if c.members++; c.members == 1 {
		c.first, c.onlyTables, c.holders, c.splits = m, true, make(map[string]string), make(map[string]bool)
	}
	format := discover.NamedFormat(m.name())
	if format.IsTable() && memberKind(m.column) != jsonMember { // a sample may be of JSON alone
		c.table = cmp.Or(c.table, m.name())
	} else if !format.IsTable() && memberKind(m.column) != textMember {
		c.onlyTables = false
	}
	c.holders[m.column] = cmp.Or(c.holders[m.column], m.name())
	if m.key == c.first.key {
		c.firstColumns = append(c.firstColumns, m.column)
	}
	if m.startsRow {
		c.endSample()
		c.samples, c.unmatched = c.samples+1, m.name()
		c.noteSplit(m)
	}
	if slices.Contains(c.firstColumns, m.column) {
		c.unmatched = ""
	}
}

func (c *tarContents) endSample() {
	if c.unmatched != "" && c.strayDot == "" && strings.Count(path.Base(c.unmatched)+path.Base(c.first.name()), ".") > 2 {
		c.strayDot = c.unmatched
	}
}

func (c *tarContents) noteSplit(m member) {
	for step := range strings.SplitSeq(m.key, "/") {
		if before, word, after := discover.SplitWord(step); word != "" && before+after == "" {
			c.splits[strings.ToLower(word)] = true
			return
		}
	}
	c.outside = true
}

// format returns Tar for a WebDataset, or the format of the one table that the archive holds.
func (c *tarContents) format(r *reading.Rules) (discover.Format, error) {
	asSamples := discover.IsPerFile(r.Reading)
	if format := cmp.Or(discover.TextFormat(r.Format), discover.NamedFormat(c.first.name())); c.members == 1 && format.IsText() && !asSamples &&
		(r.Format != "" || format == discover.NamedFormat(path.Ext(c.first.name()))) { // and is not compressed once more
		return format, nil
	}
	if c.table != "" && c.onlyTables && !asSamples {
		return "", fmt.Errorf("it is an archive of tables, such as %q; unpack it, and convert those; if each is one row of a WebDataset, pass --per-file", c.table)
	}
	if len(c.splits) > 1 && !c.outside && r.Split != protocol.Off {
		return "", fmt.Errorf("it holds the splits %q, which must not be trained on together; unpack it, and take one with --split; or read them all with --split false", slices.Sorted(maps.Keys(c.splits)))
	}
	if asSamples {
		return discover.Tar, nil
	}
	return discover.Tar, c.checkDots()
}

// checkDots fails if a dot within a name seems to have started a column.
func (c *tarContents) checkDots() error {
	if c.endSample(); c.strayDot != "" {
		return dotInName(c.first.name(), c.strayDot)
	}
	// Of 1.mp3 and 1.5.mp3, the second would pass for one more column of the first.
	for _, column := range slices.Sorted(maps.Keys(c.holders)) {
		_, plain, hasDot := strings.Cut(column, ".")
		if !hasDot || column[0] < '0' || column[0] > '9' {
			continue
		}
		if c.holders[plain] != "" {
			return dotInName(c.holders[plain], c.holders[column])
		}
		if c.samples == 1 && column != c.first.column { // as with v1.0_a.wav and v1.0_b.wav
			return dotInName(c.first.name(), c.holders[column])
		}
	}
	return nil
}

func dotInName(a, b string) error {
	return fmt.Errorf("its members %q and %q would be in different columns, since a WebDataset's column is all that follows the first dot of a name; rename the files, or unpack it and convert the folder; if those columns are meant, pass --per-file", a, b)
}
