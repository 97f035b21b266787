package cache

import (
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
	Fields []schema.Field `json:"fields"` // all that its parts hold, even those that the dataset leaves out
	Parts  []Part         `json:"parts"`
	Mapped bool           `json:"mapped,omitzero"` // its parts are the pieces of a map
}

// Manifest is what a dataset holds. A conversion gives one column group, and each map may add another.
// The first group decides the order of an epoch.
type Manifest struct {
	Rows    int64
	Fields  []schema.Field // the columns
	Places  []Place        // where each column is stored
	Groups  []Group
	Parts   []Part // of all groups
	Skipped int64  // the rows that its map or its conversion left out after an error

	// SkippedHash tells apart conversions that kept the same rows, and left out different ones. So each lists its own.
	SkippedHash string
}

// Place is a field of a group, by their indexes.
type Place struct{ Group, Field int }

// NewManifest takes each column from the last group that has it. Every column must be in some group.
func NewManifest(columns []string, groups ...Group) Manifest {
	m, places := Manifest{Groups: groups}, make(map[string]Place)
	for i, g := range groups {
		m.Parts = append(m.Parts, g.Parts...)
		for j, f := range g.Fields {
			places[f.Name] = Place{i, j}
		}
	}
	for _, name := range columns {
		at := places[name]
		m.Fields, m.Places = append(m.Fields, groups[at.Group].Fields[at.Field]), append(m.Places, at)
	}
	for _, p := range groups[0].Parts {
		m.Rows += p.Rows
	}
	return m
}

// FieldsIn returns the indexes, among a group's fields, of the columns that come from it and that wanted accepts.
func (m *Manifest) FieldsIn(group int, wanted func(column string) bool) (fields []int) {
	for i, at := range m.Places {
		if at.Group == group && wanted(m.Fields[i].Name) {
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

	// Format 2 has these.
	Columns     []string `json:"columns,omitzero"`
	Groups      []Group  `json:"groups,omitzero"`
	Skipped     int64    `json:"skipped,omitzero"`
	SkippedHash string   `json:"skipped_hash,omitzero"`
}

// encode uses the oldest format that can say it all. So a conversion gives the same id in every release.
func (m *Manifest) encode() []byte {
	columns, base := schema.Names(m.Fields), m.Groups[0]
	if len(m.Groups) == 1 && !base.Mapped && m.Skipped == 0 && slices.Equal(columns, schema.Names(base.Fields)) && !hasKeysOfFormat2(m.Fields) {
		return encode(storedManifest{versioned: versioned{1}, Rows: m.Rows, Fields: m.Fields, Parts: m.Parts})
	}
	return encode(storedManifest{versioned: versioned{2}, Rows: m.Rows, Columns: columns, Groups: m.Groups, Skipped: m.Skipped, SkippedHash: m.SkippedHash})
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
	if err := checkVersion(file, data, Format); err != nil {
		return nil, err
	}
	var stored storedManifest
	if err := json.Unmarshal(data, &stored); err != nil {
		return nil, fault.Damaged.Errorf("%s is not a manifest: %w", file, err)
	}
	if stored.Format == 1 {
		stored.Columns, stored.Groups = schema.Names(stored.Fields), []Group{{Fields: stored.Fields, Parts: stored.Parts}}
	}
	if problem := stored.problem(); problem != "" {
		return nil, fault.Damaged.Errorf("%s is not a manifest: %s", file, problem)
	}
	d := &Dataset{id, NewManifest(stored.Columns, stored.Groups...)}
	d.Skipped, d.SkippedHash = stored.Skipped, stored.SkippedHash
	return d, nil
}

// problem says what is wrong with a manifest, if anything is.
func (m *storedManifest) problem() string {
	stored := make(map[string]bool)
	for _, g := range m.Groups {
		var rows int64
		for _, p := range g.Parts {
			if rows += p.Rows; !isHash(p.SHA256) {
				return "it names a part by no hash"
			}
		}
		if rows != m.Rows {
			return "its parts do not add up to its rows"
		}
		for _, f := range g.Fields {
			stored[f.Name] = true
		}
	}
	if len(m.Groups) == 0 || slices.ContainsFunc(m.Columns, func(name string) bool { return !stored[name] }) {
		return "a column is in no group"
	}
	return ""
}
