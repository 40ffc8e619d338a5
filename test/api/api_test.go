package api

import (
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const (
	module = "github.com/fencepost/fencepost/"
	root   = "../.."
)

func goTool(t *testing.T, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "go", args...)
	cmd.Dir, cmd.Stderr = root, os.Stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatal(err)
	}
	return string(out)
}

func goList(t *testing.T, args ...string) []string {
	t.Helper()
	return strings.Split(strings.TrimSpace(goTool(t, append([]string{"list"}, args...)...)), "\n")
}

// compiledPackages imports the packages that match, and those that they need.
func compiledPackages(t *testing.T, patterns ...string) types.Importer {
	t.Helper()
	exports := map[string]string{}
	for _, line := range goList(t, append([]string{"-export", "-deps", "-f", "{{.ImportPath}} {{.Export}}"}, patterns...)...) {
		path, file, _ := strings.Cut(line, " ")
		exports[path] = file
	}
	return importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) { return os.Open(exports[path]) })
}

func TestPublicAPI(t *testing.T) {
	public := slices.DeleteFunc(goList(t, "-f", `{{if and .GoFiles (ne .Name "main")}}{{.ImportPath}}{{end}}`, "./..."),
		func(path string) bool {
			return path == "" || strings.Contains(path, "/internal/") || strings.HasPrefix(path, module+"test/")
		})
	compiled := compiledPackages(t, public...)
	var current []string
	for _, path := range public {
		pkg, err := compiled.Import(path)
		if err != nil {
			t.Fatal(err)
		}
		current = append(current, features(pkg)...)
	}
	golden(t, "api.txt", current)
}

func features(pkg *types.Package) (lines []string) {
	add := func(format string, args ...any) {
		lines = append(lines, strings.TrimPrefix(pkg.Path(), module)+": "+fmt.Sprintf(format, args...))
	}
	show := func(t types.Type) string {
		return types.TypeString(withoutNames(t), func(other *types.Package) string {
			if other == pkg {
				return ""
			}
			return other.Name()
		})
	}
	for _, name := range pkg.Scope().Names() {
		if !token.IsExported(name) {
			continue
		}
		switch object := pkg.Scope().Lookup(name).(type) {
		case *types.Const:
			add("const %s %s = %s", name, show(object.Type()), object.Val().ExactString())
		case *types.Var:
			add("var %s %s", name, show(object.Type()))
		case *types.Func:
			add("func %s %s", name, show(object.Type()))
		case *types.TypeName:
			switch shape := object.Type().Underlying().(type) {
			case *types.Struct:
				add("type %s struct", name)
				if types.Comparable(shape) && shape.NumFields() > 0 && shape.Field(0).Exported() {
					add("type %s is comparable", name)
				}
				for i := range shape.NumFields() {
					if field := shape.Field(i); field.Exported() {
						add("field %s.%s %s", name, field.Name(), strings.TrimSpace(show(field.Type())+" "+shape.Tag(i)))
					}
				}
			case *types.Interface: // on one line, since a new method breaks implementations
				var methods []string
				for method := range shape.Methods() {
					methods = append(methods, method.Name()+" "+show(method.Type()))
				}
				add("type %s interface { %s }", name, strings.Join(methods, "; "))
			default:
				add("type %s %s", name, strings.ReplaceAll(show(shape), "\n", " "))
			}
			for method := range types.NewMethodSet(types.NewPointer(object.Type())).Methods() {
				if method.Obj().Exported() {
					receiver := method.Obj().Type().(*types.Signature).Recv().Type()
					add("method (%s).%s %s", show(receiver), method.Obj().Name(), show(method.Type()))
				}
			}
		}
	}
	return lines
}

// withoutNames drops the names of a function's parameters, which callers do not depend on.
func withoutNames(t types.Type) types.Type {
	f, ok := t.(*types.Signature)
	if !ok || f.TypeParams().Len() > 0 {
		return t
	}
	strip := func(tuple *types.Tuple) *types.Tuple {
		var vars []*types.Var
		for v := range tuple.Variables() {
			vars = append(vars, types.NewParam(token.NoPos, nil, "", withoutNames(v.Type())))
		}
		return types.NewTuple(vars...)
	}
	return types.NewSignatureType(nil, nil, nil, strip(f.Params()), strip(f.Results()), f.Variadic())
}

func TestCoreCompilesNothingHeavy(t *testing.T) {
	needed := goList(t, "-deps", "-f", "{{with .Module}}{{.Path}}{{end}}", "github.com/redis/go-redis/v9")
	for _, path := range goList(t, "-deps", "-f", "{{with .Module}}{{.Path}}{{end}}",
		".", "./redislease", "./redislease/fleet", "./fencedstore", "./fencedstore/sqlstore", "./fencedstore/einostore") {
		if path != "" && path+"/" != module && !slices.Contains(needed, path) {
			t.Errorf("users of the core would compile %s", path)
		}
	}
}
