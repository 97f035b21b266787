package source

import "testing"

func TestACopyOfAFileIsIndependent(t *testing.T) {
	describe := func(f File) [4]string { return [4]string{f.Folder(), f.Class(), f.Version(), f.Local()} }
	f := File{Path: "/a/cat/1.jpg"}
	f.SetFolder("cat")
	f.SetClass("cat")
	f.SetVersion("1")
	f.SetLocal(f.Path)
	other := f
	other.SetClass("dog")
	other.SetLocal("/copy")
	if describe(f) != [4]string{"cat", "cat", "1", f.Path} || describe(other) != [4]string{"cat", "dog", "1", "/copy"} {
		t.Errorf("got %q and %q", describe(f), describe(other))
	}
}
