package settings

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxFileSize = 1 << 20

// readText drops a byte-order mark, and decodes UTF-16 if the mark says so.
func readText(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(f, unicode.BOMOverride(transform.Nop)), maxFileSize+1))
	if len(text) > maxFileSize {
		return nil, fmt.Errorf("%s is larger than 1 MiB: check that it is the right file", path)
	}
	return text, err
}

// A fileReader reads YAML as nodes, whose scalars are still spelt as they were
// written. No error quotes a value, since a slip can put a password anywhere.
type fileReader struct {
	path   string
	known  map[string]Key // keys and sections, by folded name; a section has no setter
	lines  map[string]int // where each was seen
	values values
}

// readFile returns the keys that the file at path sets.
func readFile(path string, keys []Key) (values, error) {
	if path == "" {
		return nil, nil
	}
	text, err := readText(path)
	if err != nil {
		return nil, err
	}
	r := fileReader{path: path, known: map[string]Key{}, lines: map[string]int{}, values: values{}}
	for _, k := range keys {
		r.known[fold(k.name)] = k
		if dot := strings.LastIndex(k.name, "."); dot >= 0 {
			r.known[fold(k.name[:dot])] = Key{name: k.name[:dot]}
		}
	}
	for decoder, found := yaml.NewDecoder(bytes.NewReader(text)), false; ; {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			return r.values, nil
		case err != nil && strings.Contains(err.Error(), "anchor"):
			// The parser's message quotes the alias, which may be a password.
			return nil, fmt.Errorf("%s: a value begins with *, which YAML reads as an alias: put it in single quotes", path)
		case err != nil:
			return nil, fmt.Errorf("%s: %w (save it as UTF-8, remove any tab, no-break space or Markdown fence, and put a value with special characters in single quotes)", path, err)
		case len(document.Content) == 0 || isNull(document.Content[0]):
		case found:
			return nil, r.fault(&document, "a second YAML document: remove the --- line")
		default:
			found = true
			if err := r.section("", document.Content[0]); err != nil {
				return nil, err
			}
		}
	}
}

// fold makes renew_every, RENEW-EVERY and renewEvery one name.
func fold(name string) string {
	return strings.NewReplacer("_", "", "-", "").Replace(strings.ToLower(name))
}

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.ShortTag() == "!!null" }

func (r fileReader) source(node *yaml.Node) string { return fmt.Sprintf("%s:%d", r.path, node.Line) }

func (r fileReader) fault(node *yaml.Node, message string) error {
	return errors.New(r.source(node) + ": " + message)
}

// section reads the mapping under prefix, which is "" or ends in a dot.
func (r fileReader) section(prefix string, node *yaml.Node) error {
	if node.Kind != yaml.MappingNode && !isNull(node) {
		return r.fault(node, fmt.Sprintf(`expected "key: value" lines, with a colon and a space, for the keys %s*`, prefix))
	}
	for pair := range slices.Chunk(node.Content, 2) {
		label, content := pair[0], pair[1]
		if content.Kind == yaml.AliasNode {
			content = content.Alias
		}
		k, known := r.known[fold(prefix+label.Value)]
		switch {
		case !known && node.Style == yaml.FlowStyle && isNull(content):
			return r.fault(label, `inside { }, write "key: value", and put a value that has a comma in single quotes`)
		case !known:
			return r.fault(label, r.unknown(prefix, label.Value))
		case r.lines[k.name] != 0:
			return r.fault(label, fmt.Sprintf("%s is already set on line %d", k.name, r.lines[k.name]))
		}
		r.lines[k.name] = label.Line
		if k.set == nil {
			if err := r.section(k.name+".", content); err != nil {
				return err
			}
			continue
		}
		text, problem := nodeText(k, label, content)
		if problem != "" {
			return r.fault(label, k.name+" "+problem)
		}
		if _, _, err := Word(text); text != "" && err == nil && k.path && !filepath.IsAbs(text) {
			text = filepath.Join(filepath.Dir(r.path), text)
		}
		if text != "" {
			r.values[k.name] = value{Setting{Key: k.name, Layer: FromFile, Source: r.source(label)}, text}
		}
	}
	return nil
}

var (
	// gluedComment matches "#abc", which is more likely part of a password than a remark.
	gluedComment = regexp.MustCompile(`^#\S`)
	// runOnSecret matches a line such as "password:abc" that was indented too far,
	// and that YAML has therefore joined to the value above it.
	runOnSecret = regexp.MustCompile(`(?i)\s\S*(password|url)\s*[:=]`)
	// keyLike matches the start of a key, up to where a value may have run into it.
	keyLike = regexp.MustCompile(`^[\s\pZ\pC]{0,64}[\pL\pN_.<-]{0,64}`)
)

func nodeText(k Key, label, node *yaml.Node) (text, problem string) {
	switch {
	case node.Kind == yaml.SequenceNode && k.list:
		var items []string
		for _, item := range node.Content {
			if item.Kind != yaml.ScalarNode {
				return "", "takes a list of plain values: put each in single quotes"
			}
			items = append(items, item.Value)
		}
		return strings.Join(items, ","), ""
	case node.Kind != yaml.ScalarNode:
		return "", "takes one value: if it begins with [ or {, put it in single quotes"
	case node.Style&yaml.TaggedStyle != 0 && !slices.Contains([]string{"!!str", "!!int", "!!bool"}, node.Tag):
		return "", "begins with !, which YAML reads as a tag: put the value in single quotes"
	case k.secret && node.Style == 0 && (node.Anchor != "" || gluedComment.MatchString(node.LineComment+label.LineComment)):
		return "", "has a & or # that YAML does not read as part of it: put the value in single quotes"
	case !k.secret && node.Style == 0 && runOnSecret.MatchString(node.Value):
		return "", `runs into another key: check the next line's indentation, and write "key: value", with a colon and a space`
	case k.name == "prefix" && (isNull(node) || node.Value == ""):
		// A template that failed to fill it in would move a program to other leases.
		return "", "has no value: give it one, or remove the line for the default"
	case isNull(node) && !strings.HasSuffix(k.name, "password"):
		return "", ""
	}
	return node.Value, ""
}

func (r fileReader) unknown(prefix, written string) string {
	label := keyLike.FindString(written)
	message := fmt.Sprintf("unknown key %q", prefix+label)
	if label != written {
		return message + `...: write "key: value", with a colon and a space`
	}
	var names, elsewhere []string
	for _, folded := range slices.Sorted(maps.Keys(r.known)) {
		names = append(names, r.known[folded].name)
		if strings.HasSuffix("."+folded, "."+fold(label)) {
			elsewhere = append(elsewhere, r.known[folded].name)
		}
	}
	if len(elsewhere) > 0 {
		return fmt.Sprintf("%s; did you mean %s? Check the indentation", message, strings.Join(elsewhere, " or "))
	}
	return message + cmp.Or(didYouMean(prefix+strings.ToLower(label), names), "; leasectl config lists the keys")
}
