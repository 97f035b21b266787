package fault_test

import (
	"errors"
	"fmt"
	"io/fs"
	"testing"

	"github.com/flightsrv/flightsrv/internal/fault"
	"github.com/flightsrv/flightsrv/protocol"
)

func bracketed(s protocol.Span) string {
	return fmt.Sprintf("<%s|%s|%s|%v>", s.Option, s.Setting, s.Action, s.Value)
}

func TestMentionsSurviveWrapping(t *testing.T) {
	quote := fault.Invalid.Errorf("pass %s", fault.Option("quote", "none"))
	for _, c := range []struct {
		name           string
		err            error
		plain, spelled string
	}{
		{"none", errors.New("--quote"), "--quote", "--quote"},
		{"option", quote, `pass "quote": "none"`, "pass <quote|||none>"},
		{"wrapped by fmt", fmt.Errorf("line %d: %w, or not", 3, quote), `line 3: pass "quote": "none", or not`, "line 3: pass <quote|||none>, or not"},
		{"flattened", fault.Damaged.Errorf("(%v)", quote), `(pass "quote": "none")`, "(pass <quote|||none>)"},
		{"joined", errors.Join(fs.ErrClosed, quote), "file already closed\npass \"quote\": \"none\"", "file already closed\npass <quote|||none>"},
		{"in a PathError", &fs.PathError{Op: "read", Path: "a", Err: quote}, `read a: pass "quote": "none"`, "read a: pass <quote|||none>"},
		{"a cell that looks like the option", fault.Errorf("%q: pass %s, not %[1]q", "split", fault.Option("split")), `"split": pass "split", not "split"`, `"split": pass <split|||<nil>>, not "split"`},
		{"pieces", fault.Errorf("%s, or %s", fault.Textf("raise %s", fault.Setting("memory", 2)), fault.Action("gc")), `raise "memory": 2, or the action "gc"`, "raise <|memory||2>, or <||gc|<nil>>"},
		{"false is a value", fault.Errorf("%s", fault.Option("header", false)), `"header": false`, "<header|||false>"},
	} {
		text := fault.TextOf(c.err)
		if c.err.Error() != c.plain || text.String() != c.plain || text.Spell(bracketed) != c.spelled {
			t.Errorf("%s: got %q, %q and %q", c.name, c.err, text, text.Spell(bracketed))
		}
	}
}

func TestErrorfKeepsTheKindAndTheCause(t *testing.T) {
	err := fault.Denied.Errorf("%w; pass %s", fs.ErrPermission, fault.Option("name"))
	if !errors.Is(err, fault.Denied) || !errors.Is(err, fs.ErrPermission) || errors.Is(err, fault.Invalid) {
		t.Errorf("%v matches the wrong kinds", err)
	}
}
