package npy

import (
	"regexp"
	"slices"
	"strings"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/source"
	"github.com/flightsrv/flightsrv/internal/source/labels"
	"github.com/flightsrv/flightsrv/internal/source/splits"
	"github.com/flightsrv/flightsrv/schema"
)

// Samples come in large numbers, so up to fewFiles files count as shards, and up to fewColumns as the columns of one table.
const fewFiles, fewColumns = 3, 8

// Names that mark a file as a shard. namedPiece counts only within one folder, since samples in class folders have such names too.
var (
	namedShard = regexp.MustCompile(`(?i)\d-of-\d|shard`)
	namedPiece = regexp.MustCompile(`(?i)(^|[-_.])(part|chunk|batch)[-_.]?\d`)
)

// checkFirstAxis fails unless the files show that the first axis of their arrays is rows. Otherwise
// each may be one row, such as a scan in the folder of its class.
func checkFirstAxis(groups []*arrayGroup) error {
	var all []source.File
	inOneFolder, areTables := true, true
	for _, g := range groups {
		all = append(all, g.files...)
		inOneFolder = inOneFolder && plainFolder(g.files[0]) == plainFolder(all[0])
		areTables = areTables && g.isTable() && slices.Contains(schema.Names(groups[0].unit.Fields), g.unit.Fields[0].Name)
	}
	allNamed := func(pattern *regexp.Regexp) bool {
		return !slices.ContainsFunc(all, func(f source.File) bool { return !pattern.MatchString(labels.Stem(f)) })
	}
	switch {
	case len(groups) <= 1 && len(all) <= fewColumns, allNamed(namedShard), inOneFolder && allNamed(namedPiece):
		return nil
	case areTables && (len(groups) <= fewFiles || (inOneFolder && !isZip(all[0]))):
		return nil
	case inOneFolder && !hasGaps(groups) && (endsShort(groups) || (len(all) <= fewFiles && !groups[0].isSquare())):
		return nil
	}
	return source.Errorf(all[0].Path, "it is one of %d NumPy files, each of which may be one row or hold many; "+
		"pass %s to make each file a row, labelled by its folder, or %s to take the first axis for rows", len(all), fault.Option("per_file", true), fault.Option("per_file", false))
}

// plainFolder returns a file's folder without its key=value and split folders: cat for train/year=2024/cat.
func plainFolder(f source.File) string {
	_, folder := source.Keys(f.Folder())
	steps := strings.Split(folder, "/")
	return strings.Join(slices.DeleteFunc(steps, func(step string) bool { return f.Split() != "" && splits.WithoutWord(step) != step }), "/")
}

// isTable reports whether the group's arrays differ as the columns of a table do. A picture and its mask
// agree in their first two axes, and samples of one kind agree in everything.
func (g *arrayGroup) isTable() bool {
	fields := g.unit.Fields
	asPictures, asSamples := true, len(g.files) > fewFiles
	for _, f := range fields {
		asPictures = asPictures && len(f.Shape) > 0 && f.Shape[0] == fields[0].Shape[0]
		asSamples = asSamples && f.TypeName() == fields[0].TypeName()
	}
	return len(fields) > 1 && !asPictures && !asSamples
}

// isSquare reports whether the first array has two equal axes, as a picture often has and a shard hardly ever.
func (g *arrayGroup) isSquare() bool {
	shape := g.unit.Fields[0].Shape
	return len(shape) > 0 && int64(shape[0]) == g.rows
}

// hasGaps reports whether the numbers in the names skip some, as those of resnet50 and resnet101 do.
func hasGaps(groups []*arrayGroup) bool {
	var numbers []int
	for _, g := range groups {
		if g.number >= 0 {
			numbers = append(numbers, g.number)
		}
	}
	return len(numbers) > 0 && slices.Max(numbers)-slices.Min(numbers) >= len(numbers)
}

// endsShort reports whether the groups look cut from one array: all have one length, but the last is shorter.
func endsShort(groups []*arrayGroup) bool {
	last := slices.MaxFunc(groups, func(a, b *arrayGroup) int { return a.number - b.number })
	longest := slices.MaxFunc(groups, func(a, b *arrayGroup) int { return int(a.rows - b.rows) })
	return !slices.ContainsFunc(groups, func(g *arrayGroup) bool { return (g.rows < longest.rows) != (g == last) })
}
