package source

import (
	"unique"

	"github.com/flightsrv/flightsrv/protocol"
)

// A source may have millions of files, so a File keeps out of line what it shares with its neighbours, and what few files have.
// Neither is ever changed in place, so a copy of a File is independent of the original.

// place is what the files of a folder usually share.
type place struct {
	protocol.Placement
	folder     string
	splitDepth int
}

// extras is what a plain file on this machine lacks.
type extras struct {
	local, version string
	member         Member
	folders        []protocol.Folder
}

func (f File) getPlace() place {
	if f.place == (unique.Handle[place]{}) {
		return place{}
	}
	return f.place.Value()
}

func (f *File) changePlace(change func(*place)) {
	before := f.getPlace()
	after := before
	if change(&after); after != before {
		f.place = unique.Make(after)
	}
}

func (f File) getExtras() extras {
	if f.extras == nil {
		return extras{}
	}
	return *f.extras
}

func (f *File) changeExtras(change func(*extras)) {
	e := f.getExtras()
	change(&e)
	if f.extras = nil; e.local != "" || e.version != "" || e.member != nil || e.folders != nil {
		f.extras = new(e)
	}
}

// Folder returns the file's folder, relative to the one that holds all the sources.
func (f File) Folder() string { return f.getPlace().folder }

// SetFolder sets the Folder.
func (f *File) SetFolder(folder string) { f.changePlace(func(p *place) { p.folder = folder }) }

// Placement returns the Split, the Class and the Column.
func (f File) Placement() protocol.Placement { return f.getPlace().Placement }

// SetPlacement sets the Placement.
func (f *File) SetPlacement(to protocol.Placement) {
	f.changePlace(func(p *place) { p.Placement = to })
}

// Split returns the name of the file's split, or "".
func (f File) Split() string { return f.getPlace().Split }

// SplitDepth returns how many steps of Path follow the one that names the split.
func (f File) SplitDepth() int { return f.getPlace().splitDepth }

// SetSplit sets the Split and the SplitDepth.
func (f *File) SetSplit(name string, depth int) {
	f.changePlace(func(p *place) { p.Split, p.splitDepth = name, depth })
}

// Class returns the class that the file's folders give it, or "".
func (f File) Class() string { return f.getPlace().Class }

// SetClass sets the Class.
func (f *File) SetClass(class string) { f.changePlace(func(p *place) { p.Class = class }) }

// Column returns "" unless the file is one of a pair, such as an image and its mask.
func (f File) Column() string { return f.getPlace().Column }

// Local returns where the file's bytes are: Path, or a copy. It is empty for a remote file or a member that is not copied.
func (f File) Local() string {
	if f.isAtPath {
		return f.Path
	}
	return f.getExtras().local
}

// SetLocal sets Local.
func (f *File) SetLocal(local string) {
	if f.isAtPath = local == f.Path; f.isAtPath {
		local = ""
	}
	f.changeExtras(func(e *extras) { e.local = local })
}

// Version returns that of a remote file, from VersionOf. A member has that of its archive.
func (f File) Version() string { return f.getExtras().version }

// SetVersion sets the Version.
func (f *File) SetVersion(version string) { f.changeExtras(func(e *extras) { e.version = version }) }

// Member returns nil unless the file lies in an archive.
func (f File) Member() Member { return f.getExtras().member }

// SetMember sets the Member.
func (f *File) SetMember(m Member) { f.changeExtras(func(e *extras) { e.member = m }) }

// Folders returns those that hold the files that a table names.
func (f File) Folders() []protocol.Folder { return f.getExtras().folders }

// SetFolders sets the Folders.
func (f *File) SetFolders(to []protocol.Folder) { f.changeExtras(func(e *extras) { e.folders = to }) }

// SetLink sets Named and the Folders.
func (f *File) SetLink(link protocol.Link) {
	f.Named = link.Named
	f.SetFolders(link.Folders)
}
