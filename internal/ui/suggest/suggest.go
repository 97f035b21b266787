// Package suggest proposes a known name when a user types an unknown one.
package suggest

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"

	"github.com/flightsrv/flightsrv/internal/ui/display"
)

const (
	maxTyped  = 200 // bytes; longer text is not a typo, and is slow to compare
	maxListed = 30
)

// Nearest returns the known name that typed is most likely a typo of.
func Nearest(typed string, known []string) (nearest string, found bool) {
	typed = strings.ToLower(typed)
	length := utf8.RuneCountInString(typed)
	allowed := max(min(length/2, 2), length/4)
	if len(typed) > maxTyped {
		return "", false
	}
	best := allowed + 1
	for _, name := range slices.Sorted(slices.Values(known)) {
		lower := strings.ToLower(name)
		distance := levenshtein.ComputeDistance(typed, lower)
		if length >= 3 && strings.HasPrefix(lower, typed) {
			distance = min(distance, allowed)
		}
		if distance < best {
			nearest, best, found = name, distance, true
		}
	}
	return nearest, found
}

// Closest returns "did you mean ...?", or "" if no name is near.
func Closest(typed string, known []string) string {
	if name, found := Nearest(typed, known); found {
		return fmt.Sprintf("did you mean %q?", name)
	}
	return ""
}

// Among is like Closest, but lists the known names if none is near. kind is a plural, such as "columns".
func Among(typed, kind string, known []string) string {
	if question := Closest(typed, known); question != "" {
		return question
	}
	listed := make([]string, min(len(known), maxListed))
	for i := range listed {
		listed[i] = display.Name(known[i])
	}
	list := strings.Join(listed, ", ")
	if len(known) > maxListed {
		list += fmt.Sprintf(" and %d more", len(known)-maxListed)
	}
	return fmt.Sprintf("the %s are %s", kind, list)
}
