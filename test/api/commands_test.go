package api

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	// A flag's line of help has its short name, its name, and a word for its value.
	flagHelp       = regexp.MustCompile(`(?m)^ {2,6}(?:(-\w), )?(--[\w-]+)( \S+)?  `)
	subcommandHelp = regexp.MustCompile(`(?m)^  ([\w-]+) `)
)

// The commands are asked for their help, as a user would ask.
func TestFlags(t *testing.T) {
	bin := t.TempDir()
	goTool(t, "build", "-o", bin, "./cmd/bench", "./cmd/leasectl")
	output := func(command string) string {
		words := strings.Fields(command)
		out, _ := exec.CommandContext(t.Context(), filepath.Join(bin, words[0]), words[1:]...).CombinedOutput() // a failure shows as missing flags
		return string(out)
	}

	var current []string
	for queue := []string{"bench", "leasectl"}; len(queue) > 0; queue = queue[1:] {
		command := queue[0]
		help := output(command + " --help")
		current = append(current, command)
		_, flags, _ := strings.Cut(help, "\nFlags:\n")
		for _, flag := range flagHelp.FindAllStringSubmatch(flags, -1) {
			// bench's help is not made from its flags.
			if command == "bench" && strings.Contains(output("bench "+flag[2]+"=1 --help"), "not defined") {
				t.Errorf("bench does not take %s, which its help lists", flag[2])
			}
			for _, name := range flag[1:3] {
				if name != "" && flag[3] != "" {
					current = append(current, command+" "+name+" VALUE")
				} else if name != "" {
					current = append(current, command+" "+name)
				}
			}
		}
		_, subcommands, _ := strings.Cut(help, "\nAvailable Commands:\n")
		subcommands, _, _ = strings.Cut(subcommands, "\n\n")
		for _, sub := range subcommandHelp.FindAllStringSubmatch(subcommands, -1) {
			if sub[1] != "help" && sub[1] != "completion" { // cobra's own
				queue = append(queue, command+" "+sub[1])
			}
		}
	}
	golden(t, "flags.txt", current)
}

// A line is a command and the fields of one object that it prints.
func TestJSONFields(t *testing.T) {
	var current []string
	files := token.NewFileSet()
	compiled := compiledPackages(t, "./cmd/...")
	for _, line := range goList(t, "-f", `{{.ImportPath}}|{{.Dir}}|{{join .GoFiles "|"}}`, "./cmd/...") {
		parts := strings.Split(line, "|")
		command, _, _ := strings.Cut(strings.TrimPrefix(parts[0], module+"cmd/"), "/")
		var sources []*ast.File
		for _, name := range parts[2:] {
			source, err := parser.ParseFile(files, filepath.Join(parts[1], name), nil, 0)
			if err != nil {
				t.Fatal(err)
			}
			sources = append(sources, source)
		}
		info := &types.Info{Types: map[ast.Expr]types.TypeAndValue{}}
		if _, err := (&types.Config{Importer: compiled}).Check(parts[0], files, sources, info); err != nil {
			t.Fatal(err)
		}
		for _, expr := range info.Types {
			if object, ok := expr.Type.(*types.Struct); ok && len(jsonFields(object)) > 0 {
				current = append(current, command+" "+strings.Join(slices.Sorted(slices.Values(jsonFields(object))), " "))
			}
		}
	}
	golden(t, "json.txt", current)
}

// jsonFields lists tagged fields as name:kind, with ? for one that may be left out.
func jsonFields(object *types.Struct) (fields []string) {
	for i := range object.NumFields() {
		field := object.Field(i)
		name, options, _ := strings.Cut(reflect.StructTag(object.Tag(i)).Get("json"), ",")
		if inner, ok := pointee(field.Type()).Underlying().(*types.Struct); ok && field.Embedded() && name == "" {
			fields = append(fields, jsonFields(inner)...)
		} else if name != "" && name != "-" {
			if strings.Contains(options, "omit") {
				name += "?"
			}
			fields = append(fields, fmt.Sprintf("%s:%s", name, jsonKind(pointee(field.Type()))))
		}
	}
	return fields
}

func pointee(t types.Type) types.Type {
	if pointer, ok := t.(*types.Pointer); ok {
		return pointer.Elem()
	}
	return t
}

func jsonKind(t types.Type) string {
	if method, _, _ := types.LookupFieldOrMethod(t, true, nil, "MarshalText"); method != nil || t.String() == "[]byte" {
		return "string"
	}
	switch shape := t.Underlying().(type) {
	case *types.Basic:
		if shape.Info()&types.IsNumeric != 0 {
			return "number"
		}
		return shape.Name()
	case *types.Slice, *types.Array:
		return "array"
	}
	return "object"
}
