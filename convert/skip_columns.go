package convert

import (
	"regexp"
	"slices"
	"strings"

	"github.com/flightsrv/flightsrv/convert/internal/cells"
	"github.com/flightsrv/flightsrv/convert/internal/format/media"
	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/source"
	"github.com/flightsrv/flightsrv/schema"
)

// mediaColumn is a binary field, which on_error "skip" checks if it holds images, audio or video.
//
// Where only the values can tell, all the rows decide together. So a hash that happens to start like a JPEG costs no
// row, and the result does not depend on how the rows are cut into files. An attempt guesses, and restarts if it is wrong.
type mediaColumn struct {
	path      schema.Path
	kind      media.Kind
	isCertain bool // it is decoded, its cells are files of the source, or it is named by an extension
	isLikely  bool // from its name or its type
	isChecked bool // in this attempt
}

// mediaColumns returns the fields that may hold media.
func (c *conversion) mediaColumns() (columns []mediaColumn) {
	var visit func(path schema.Path, f *schema.Field)
	visit = func(path schema.Path, f *schema.Field) {
		switch e := c.encodingOf(path); {
		case e.Kind == cells.Image:
			columns = append(columns, mediaColumn{path: path, kind: media.Image, isCertain: true})
		case e.Kind != cells.Plain:
		case cells.MayBeImage(f):
			columns = append(columns, c.newMediaColumn(path, f))
		case f.DType == schema.Struct:
			for i, member := range f.Fields {
				visit(path.Child(member.Name), &f.Fields[i])
			}
		}
	}
	for _, out := range c.outputs {
		for _, i := range out.members {
			visit(schema.Path{c.read[i].Name}, &c.read[i])
		}
	}
	return columns
}

func (c *conversion) newMediaColumn(path schema.Path, f *schema.Field) mediaColumn {
	name := strings.ToLower(path.String())
	if kind := media.Kind(name); c.hasFilesOf(kind) {
		return mediaColumn{path: path, kind: kind, isCertain: true}
	} else if kind := media.KindOfExtension(name[strings.LastIndex(name, ".")+1:]); kind != media.Any {
		return mediaColumn{path: path, kind: kind, isCertain: true}
	}
	return mediaColumn{path: path, isLikely: f.DType == schema.Struct || mediaName.MatchString(name)}
}

func (c *conversion) hasFilesOf(kind media.Kind) bool {
	in := c.units[0].input
	return in != nil && slices.Contains([]media.Kind{media.Image, media.Audio, media.Video}, kind) &&
		slices.ContainsFunc(in.Files, func(f source.File) bool { return f.Format.Name == string(kind) })
}

var mediaName = regexp.MustCompile(`(^|[._])(image|img|photo|picture|mask|audio|video)s?(_bytes|_data)?$`)

// columnsToCheck returns nil unless rows with bad files are left out.
func (c *conversion) columnsToCheck() []mediaColumn {
	if !c.skipsBadRows {
		return nil
	}
	return c.mediaColumns()
}

func (c *conversion) warnIfNoMedia(columns []mediaColumn) {
	isText := func(u unit) bool {
		return slices.ContainsFunc(u.Files, func(i int) bool { return u.input.surveys[i].Text != nil })
	}
	if c.skipsBadRows && !slices.ContainsFunc(c.units, isText) && !slices.ContainsFunc(columns, func(c mediaColumn) bool { return c.isChecked }) {
		c.warn(fault.Textf("no column holds images, audio or video, so %s has checked nothing", fault.Option("on_error", "skip")))
	}
}

func mediaPaths(columns []mediaColumn) (paths []schema.Path) {
	for _, c := range columns {
		paths = append(paths, c.path)
	}
	return paths
}

// mediaCount counts the values of a column by how they start.
type mediaCount struct {
	Media, Blank, Other int64

	// The values that may be bad files, by what became of their rows.
	Skipped, Kept int64
}

func countOf(value string, mayBeBad, isChecked bool) (n mediaCount) {
	switch {
	case media.IsMedia(value):
		n.Media = 1
	case media.IsBlank(value):
		n.Blank = 1
	default:
		n.Other = 1
	}
	if mayBeBad && isChecked {
		n.Skipped = 1
	} else if mayBeBad {
		n.Kept = 1
	}
	return n
}

func (n mediaCount) plus(m mediaCount) mediaCount {
	return mediaCount{n.Media + m.Media, n.Blank + m.Blank, n.Other + m.Other, n.Skipped + m.Skipped, n.Kept + m.Kept}
}

// chooseMedia returns the columns, with those checked in which at least half of the values are media.
// In a likely column, what failed downloads leave does not count against that.
func chooseMedia(columns []mediaColumn, all skips) []mediaColumn {
	columns = slices.Clone(columns)
	for i, c := range columns {
		n := all.Columns[c.path.Key()]
		if c.isLikely {
			columns[i].isChecked = n.Media >= n.Other
		} else {
			columns[i].isChecked = c.isCertain || (n.Media > 0 && n.Media >= n.Blank+n.Other)
		}
	}
	return columns
}

// agreesWith reports whether the same rows would be left out if those columns were checked.
func (s skips) agreesWith(columns []mediaColumn) bool {
	return !slices.ContainsFunc(columns, func(c mediaColumn) bool {
		n := s.Columns[c.path.Key()]
		return (c.isChecked && n.Kept > 0) || (!c.isChecked && n.Skipped > 0)
	})
}
