package fault_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var (
	flagOrCommand = regexp.MustCompile(`(^|[ "(])--[a-z]|flightsrv (gc|ls|rm|jobs|warm|serve|verify|pin|unpin)\b`)
	tarCommand    = regexp.MustCompile(`tar( --[a-z=-]+)+`)
	mention       = regexp.MustCompile(`^fault\.(Option|Setting|Action|Textf)\(`)
)

func TestPackagesBelowTheCommandMentionOptionsAsData(t *testing.T) {
	files, checked := token.NewFileSet(), 0
	check := func(n ast.Node) bool {
		switch n := n.(type) {
		case *ast.BasicLit:
			if flagOrCommand.MatchString(tarCommand.ReplaceAllString(n.Value, "")) {
				t.Errorf("%s: %s names a flag or a command; use fault.Option, Setting or Action", files.Position(n.Pos()), n.Value)
			}
		case *ast.CallExpr:
			for _, arg := range n.Args {
				if strings.HasPrefix(types.ExprString(n.Fun), "fmt.") && mention.MatchString(types.ExprString(arg)) {
					t.Errorf("%s: package fmt flattens an option; use fault.Errorf or fault.Textf", files.Position(n.Pos()))
				}
			}
		}
		return true
	}
	for _, root := range []string{"cache", "client", "convert", "flight", "internal", "protocol", "schema", "shapeinfer"} {
		err := filepath.WalkDir(filepath.Join("../..", root), func(path string, _ fs.DirEntry, err error) error {
			if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") || strings.HasSuffix(filepath.Dir(path), "test") {
				return err
			}
			file, err := parser.ParseFile(files, path, nil, 0)
			if checked++; err == nil {
				ast.Inspect(file, check)
			}
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	if checked == 0 {
		t.Error("no source file was found")
	}
}
