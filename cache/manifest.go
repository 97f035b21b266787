package cache

import (
	"cmp"
	"encoding/json"
	"slices"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/part"
	"github.com/flightsrv/flightsrv/schema"
)

// Part is a manifest's record of one Parquet file.
type Part = part.Info

// Group is some columns of all of a dataset's rows. Its parts are in row order.
type Group struct {
	Fields []schema.Field // all that its parts hold, even those that the dataset leaves out
	Parts  []Part
	Mapped bool // its parts are the pieces of a map
}

// Manifest is what a dataset holds, with the record of every part. A conversion gives one column group, and each map
// may add another. The first group decides the order of an epoch.
type Manifest struct {
	Outline
	Groups []Group

	// SkippedHash tells apart conversions that kept the same rows, and left out different ones. So each lists its own.
	SkippedHash string
}

// Outline is a dataset's rows and columns.
type Outline struct {
	Rows    int64
	Fields  []schema.Field // the columns
	Places  []Place        // where each column is stored
	Skipped int64          // the rows that its map or its conversion left out after an error
}

// Place is a field of a group, by their indexes.
type Place struct{ Group, Field int }

// NewManifest takes each column from the last group that has it. Every column must be in some group.
func NewManifest(columns []string, groups ...Group) Manifest {
	m := Manifest{Groups: groups}
	m.setColumns(columns, len(groups), func(group int) []schema.Field { return groups[group].Fields })
	for _, p := range groups[0].Parts {
		m.Rows += p.Rows
	}
	return m
}

func (o *Outline) setColumns(columns []string, groups int, fieldsOf func(group int) []schema.Field) {
	places := make(map[string]Place)
	for i := range groups {
		for j, f := range fieldsOf(i) {
			places[f.Name] = Place{i, j}
		}
	}
	for _, name := range columns {
		at := places[name]
		o.Fields, o.Places = append(o.Fields, fieldsOf(at.Group)[at.Field]), append(o.Places, at)
	}
}

// Parts returns those of all groups.
func (m *Manifest) Parts() []Part {
	parts := slices.Clip(m.Groups[0].Parts)
	for _, g := range m.Groups[1:] {
		parts = append(parts, g.Parts...)
	}
	return parts
}

// FieldsIn returns the indexes, among a group's fields, of the columns that come from it and that wanted accepts.
func (o *Outline) FieldsIn(group int, wanted func(column string) bool) (fields []int) {
	for i, at := range o.Places {
		if at.Group == group && wanted(o.Fields[i].Name) {
			fields = append(fields, at.Field)
		}
	}
	return fields
}

// storedManifest is the file whose hash is a dataset's id.
type storedManifest struct {
	versioned
	Rows int64 `json:"rows"`

	// Format 1 has these.
	Fields []schema.Field `json:"fields,omitzero"`
	Parts  []Part         `json:"parts,omitzero"`

	// Formats 2 and 3 have these.
	Columns     []string     `json:"columns,omitzero"`
	Groups      []groupEntry `json:"groups,omitzero"`
	Skipped     int64        `json:"skipped,omitzero"`
	SkippedHash string       `json:"skipped_hash,omitzero"`
}

// groupEntry is a column group in that file. Format 2 has its parts, and format 3 their totals and pages.
type groupEntry struct {
	Fields []schema.Field `json:"fields"`
	Parts  []Part         `json:"parts,omitzero"`
	Mapped bool           `json:"mapped,omitzero"`
	Totals Totals         `json:"totals,omitzero"`
	Index  []string       `json:"index,omitzero"` // the hashes of its index pages
}

// ifAtMost returns the manifest with none of its blocks spilled, unless it has more records.
func (m Manifest) ifAtMost(records int) (_ Manifest, ok bool, _ error) {
	m.Groups = slices.Clone(m.Groups)
	for i, g := range m.Groups {
		m.Groups[i].Parts = g.Parts[:0:0]
		for _, p := range g.Parts {
			p, err := p.Whole()
			if records -= recordsOf(p); err != nil || records < 0 {
				return Manifest{}, false, err
			}
			m.Groups[i].Parts = append(m.Groups[i].Parts, p)
		}
	}
	return m, true, nil
}

// unpaged returns the file of a manifest without pages. It uses the oldest format that can say it all, so a conversion
// gives the same id in every release.
func (m *Manifest) unpaged() storedManifest {
	stored, base := m.root(2), m.Groups[0]
	if len(m.Groups) == 1 && !base.Mapped && m.Skipped == 0 && slices.Equal(stored.Columns, schema.Names(base.Fields)) && !hasKeysOfFormat2(m.Fields) {
		return storedManifest{versioned: versioned{1}, Rows: m.Rows, Fields: m.Fields, Parts: base.Parts}
	}
	for _, g := range m.Groups {
		stored.Groups = append(stored.Groups, groupEntry{Fields: g.Fields, Parts: g.Parts, Mapped: g.Mapped})
	}
	return stored
}

// root returns the manifest's file, without its groups.
func (m *Manifest) root(format int) storedManifest {
	return storedManifest{versioned: versioned{format}, Rows: m.Rows, Columns: schema.Names(m.Fields), Skipped: m.Skipped, SkippedHash: m.SkippedHash}
}

func hasKeysOfFormat2(fields []schema.Field) bool {
	for _, f := range schema.All(fields) {
		if f.ServedAs != "" || f.Filler != nil || f.Annotation != nil {
			return true
		}
	}
	return false
}

func parseManifest(id ID, data []byte) (*Dataset, error) {
	file := manifestFile(id)
	if hash(data) != string(id) {
		return nil, fault.Damaged.Errorf("%s does not match its checksum; warm its source again, or remove the dataset", file)
	}
	var stored storedManifest
	if err := json.Unmarshal(data, &stored); err != nil || stored.Format < 1 || stored.Format > Format {
		return nil, cmp.Or(checkVersion(file, data, Format), fault.Damaged.Errorf("%s is not a manifest: %w", file, err))
	}
	return stored.dataset(id)
}

// dataset checks the file's contents.
func (m storedManifest) dataset(id ID) (*Dataset, error) {
	if m.Format == 1 {
		m.Columns, m.Groups = schema.Names(m.Fields), []groupEntry{{Fields: m.Fields, Parts: m.Parts}}
	}
	d := &Dataset{ID: id, Outline: Outline{Rows: m.Rows, Skipped: m.Skipped}, skippedHash: m.SkippedHash}
	for _, entry := range m.Groups {
		g := StoredGroup{Fields: entry.Fields, Mapped: entry.Mapped}
		if m.Format == pagedFormat {
			g.Totals, g.index = entry.Totals, entry.Index
		} else {
			g.parts = entry.Parts
		}
		for _, p := range g.parts {
			g.add(p)
		}
		d.Groups = append(d.Groups, g)
	}
	if problem := d.problem(m.Columns); problem != "" {
		return nil, fault.Damaged.Errorf("%s is not a manifest: %s", manifestFile(id), problem)
	}
	d.setColumns(m.Columns, len(d.Groups), func(group int) []schema.Field { return d.Groups[group].Fields })
	return d, nil
}

// problem says what is wrong with a manifest, if anything is.
func (d *Dataset) problem(columns []string) string {
	parts, pages := d.listed()
	if slices.ContainsFunc(append(parts, pages...), func(name string) bool { return !isHash(name) }) {
		return "it names a part or a page by no hash"
	}
	stored := make(map[string]bool)
	for _, g := range d.Groups {
		if g.Rows != d.Rows {
			return "its parts do not add up to its rows"
		}
		for _, f := range g.Fields {
			stored[f.Name] = true
		}
	}
	if len(d.Groups) == 0 || slices.ContainsFunc(columns, func(name string) bool { return !stored[name] }) {
		return "a column is in no group"
	}
	return ""
}
