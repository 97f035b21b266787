package labels

import (
	"cmp"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/internal/source"
	"github.com/flightsrv/flightsrv/internal/source/splits"
	"github.com/flightsrv/flightsrv/protocol"
)

const inputRole = "input"

// roleOf returns the role that a word of a name gives its files: a model's input, one of three kinds of target, or "".
func roleOf(word string) string {
	switch strings.ToLower(word) {
	case "image", "images", "img", "imgs", "jpegimages", "rgb", "input", "inputs", "lr":
		return inputRole
	case "mask", "masks", "label", "labels", "annotation", "annotations", "annot", "ann", "anns", "gt", "groundtruth", "truth",
		"trimap", "trimaps", "seg", "segs", "segmentation", "segmentations", "segmentationclass", "segmentationobject":
		return "mask"
	case "depth", "depths":
		return "depth"
	case "target", "targets", "hr":
		return "target"
	}
	return ""
}

// ColumnOf returns the column for the files of a folder: one such as mask if its name says so, "" if they are
// a model's input, and otherwise that name.
func ColumnOf(folder string) string {
	_, role := cutRole(folder)
	if role == inputRole || splits.IsWord(folder) {
		return ""
	}
	return cmp.Or(role, folder)
}

// cutRole returns a name without its last word, and that word's role. If it has none, the name stays whole.
func cutRole(name string) (rest, role string) {
	at := strings.LastIndexAny(name, splits.Separators)
	if role = roleOf(name[at+1:]); role == "" {
		return name, ""
	}
	if rest = name[:max(at, 0)]; strings.HasSuffix(strings.ToLower(name), "truth") && strings.HasSuffix(strings.ToLower(rest), "ground") {
		rest = strings.TrimRight(rest[:len(rest)-len("ground")], splits.Separators)
	}
	return rest, role
}

// cutRoleFolder is cutRole for the last step of a class that has a role.
func cutRoleFolder(class string) (rest, role string) {
	steps := strings.Split(class, "/")
	for i := range slices.Backward(steps) {
		if steps[i], role = cutRole(steps[i]); role != "" {
			if i > 0 && steps[i] == "" && role == "mask" && roleOf(steps[i-1]) == role { // as in annotations/trimaps
				steps[i-1] = ""
			}
			break
		}
	}
	return filepath.Join(steps...), role
}

// cutRoleStem is cutRole for the name of a file, which may also start with the word, as mask_7 does.
func cutRoleStem(stem string) (rest, role string) {
	if at := strings.IndexAny(stem, "0123456789"); at > 0 {
		if role := roleOf(strings.TrimRight(stem[:at], splits.Separators)); role != "" {
			rest, last := cutRole(stem[at:]) // as in img_7_mask
			return rest, cmp.Or(last, role)
		}
	}
	return cutRole(stem)
}

// Stem returns a file's name without its extension. A paired file also loses the word for
// its role, so 7.jpg and 7_mask.png have the same stem.
func Stem(f source.File) string {
	stem := strings.TrimSuffix(filepath.Base(f.Path), filepath.Ext(f.Path))
	if f.Column() != "" {
		stem, _ = cutRoleStem(stem)
	}
	return stem
}

// pairing is the meaning of a sample's path, if the source consists of pairs.
type pairing struct{ class, stem, role string }

// markPairs gives the samples their Columns, if they are inputs and targets rather than classes.
func markPairs(samples []*source.File, r protocol.Reading) error {
	if source.IsPerFile(r) && !slices.ContainsFunc(samples, func(f *source.File) bool { return !f.Format.CanBeMask }) {
		return nil // images are rows even without the option, so here it means that they are not pairs
	}
	pairings, arePairs := pairingsOf(samples)
	if !arePairs && source.IsPerFile(r) {
		return nil
	} else if !arePairs {
		return cmp.Or(checkNoPairs(samples), checkNoVariants(samples))
	}
	hasClasses := slices.ContainsFunc(pairings, func(p pairing) bool { return p.class != pairings[0].class })
	for i, f := range samples {
		p := protocol.Placement{Split: f.Split(), Column: pairings[i].role}
		if p.Column == inputRole {
			p.Column = f.Format.Column
		}
		if hasClasses {
			p.Class = pairings[i].class
		}
		f.SetPlacement(p)
	}
	return nil
}

// pairingsOf finds pairs if folders such as images and masks lie side by side, or if a target has
// the name of an input. The class ski_mask is no target of ski, but train_masks is one of train.
func pairingsOf(samples []*source.File) (pairings []pairing, arePairs bool) {
	folders, inputFolders := make(map[string]pairing), make(map[string]bool)
	for _, f := range samples {
		if _, known := folders[f.Class()]; !known {
			rest, role := cutRoleFolder(f.Class())
			folders[f.Class()], inputFolders[rest] = pairing{class: rest, role: role}, inputFolders[rest] || role == inputRole
		}
	}
	pairings, targets := make([]pairing, 0, len(samples)), make(map[pairing]bool) // the inputs that the targets would have
	for _, f := range samples {
		folder := folders[f.Class()]
		isInSplit := splits.IsWord(folder.class)
		if folder.role != inputRole && !inputFolders[folder.class] && folder.class != "" && !isInSplit && filepath.Dir(f.Class()) != folder.class {
			folder = pairing{class: f.Class()}
		}
		stem, role := cutRoleStem(Stem(*f))
		p := pairing{folder.class, stem, cmp.Or(folder.role, role, inputRole)}
		if pairings = append(pairings, p); p.role != inputRole {
			targets[pairing{p.class, p.stem, inputRole}] = true
		}
		arePairs = arePairs || (folder.role != "" && folder.role != inputRole && inputFolders[folder.class])
	}
	return pairings, arePairs || slices.ContainsFunc(pairings, func(p pairing) bool { return targets[p] })
}

var imageWord = regexp.MustCompile(`(?i)image|img`)

// checkNoPairs fails if class folders hold the same names, and something else suggests pairs too: they differ
// in their type of file, only one is named for images, or one is named as the other's target.
func checkNoPairs(samples []*source.File) error {
	stems, extensions := make(map[string]bool), make(map[string]string)
	for _, f := range samples {
		extension := strings.ToLower(filepath.Ext(f.Path))
		if known, seen := extensions[f.Class()]; seen && known != extension {
			extension = ""
		}
		stems[f.Split()+"/"+Stem(*f)], extensions[f.Class()] = true, extension
	}
	classes := slices.Sorted(maps.Keys(extensions))
	if len(classes) < 2 || len(stems) < 2 || len(stems)*len(classes) != len(samples) {
		return nil
	}
	kinds := slices.Compact(slices.Sorted(maps.Values(extensions)))
	namedImages := len(slices.DeleteFunc(slices.Clone(classes), func(class string) bool { return !imageWord.MatchString(class) }))
	namedTarget := slices.ContainsFunc(classes, func(class string) bool {
		rest, role := cutRole(class)
		return role != "" && slices.Contains(classes, rest)
	})
	if (len(kinds) > 1 && kinds[0] != "") || namedImages == 1 || namedTarget {
		return source.Errorf(samples[0].Path, "the folders %q and %q hold the same names, so they may be classes or pairs; for classes, pass %s; for pairs, name the folders images and masks, or list the pairs in a metadata.csv",
			classes[0], classes[1], fault.Option("per_file", true))
	}
	return nil
}

var (
	// variantSuffix ends the names of CamVid's and Cityscapes' files, and of scaled copies such as DIV2K's.
	variantSuffix = regexp.MustCompile(`(_[A-Z]|_leftImg8bit|_gt(Fine|Coarse)_\w+|_?x\d[a-z]?)$`)
	targetWord    = regexp.MustCompile(`(?i)(^|[-._ /])(labels?|masks?|gt(Fine|Coarse)?|hr|lr)($|[-._ /])`)
)

// checkNoVariants fails if a folder is named for targets, and most files have a file in another folder whose name
// differs only in a suffix, as a_L.png does from a.png.
func checkNoVariants(samples []*source.File) error {
	classes := make(map[string]bool)
	for _, f := range samples {
		classes[f.Class()] = true
	}
	if !slices.ContainsFunc(slices.Collect(maps.Keys(classes)), targetWord.MatchString) {
		return nil
	}
	first, paired := make(map[string]*source.File), make(map[string]bool)
	var example []*source.File
	for _, f := range samples {
		name := f.Split() + "/" + variantSuffix.ReplaceAllString(Stem(*f), "")
		if other := first[name]; other == nil {
			first[name] = f
		} else if other.Class() != f.Class() && Stem(*other) != Stem(*f) {
			paired[name], example = true, []*source.File{other, f}
		}
	}
	if 2*len(paired) <= len(first) {
		return nil
	}
	return source.Errorf(example[0].Path, "it looks like the partner of %q, but their folders would become classes; list the pairs in a table and convert that with %s, or if they are classes, pass %s",
		example[1].Path, fault.Option("files"), fault.Option("per_file", true))
}
