package settings

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"github.com/spf13/viper"

	"github.com/fencepost/fencepost/internal/safetext"
)

const (
	variablePrefix = "FENCEPOST_"
	configVariable = variablePrefix + "CONFIG"
	testVariables  = variablePrefix + "TEST_"
)

var looksLikeVariable = regexp.MustCompile(`\$\{[A-Za-z_]\w*(:?-[^}]*)?\}`)

// A value is a key's text as it was given, before it is parsed.
type value struct {
	Setting
	text  string
	below *value // what it overrides, if anything
}

func (v value) overriddenBy(layer Layer, source, text string) value {
	return value{Setting: Setting{Key: v.Key, Layer: layer, Source: source}, text: text, below: &v}
}

// merge picks each key's text from the highest layer that has one. Viper is only
// ever given strings, so it has no chance to rewrite 0123 or to read 30 as 30ns.
func merge(file map[string]value, flags []Flag) (map[string]value, error) {
	layers := viper.New()
	fromFile := map[string]any{}
	for name, v := range file {
		fromFile[name] = v.text
	}
	if err := layers.MergeConfigMap(fromFile); err != nil {
		return nil, err
	}

	values := map[string]value{}
	for _, k := range schema() {
		top := value{Setting: Setting{Key: k.name}}
		layers.SetDefault(k.name, k.fallback)
		if v, ok := file[k.name]; ok {
			top = v
		}
		if err := layers.BindEnv(k.name, k.variable()); err != nil {
			return nil, err
		}
		if text := os.Getenv(k.variable()); text != "" {
			top = top.overriddenBy(FromEnv, k.variable(), text)
		}
		for _, flag := range flags {
			if flag.Key == k.name && flag.Value != "" {
				layers.Set(k.name, flag.Value)
				top = top.overriddenBy(FromFlag, flag.Name, flag.Value)
			}
		}
		top.text = layers.GetString(k.name)
		values[k.name] = top
	}
	return values, nil
}

// besideFile resolves a relative path from the file against the file's own
// directory, so that it does not depend on where a program is started.
func besideFile(configPath string, v value) string {
	if v.Layer != FromFile || filepath.IsAbs(v.text) {
		return v.text
	}
	if _, _, err := word(v.text); err != nil {
		return v.text // to be refused as it was written
	}
	return filepath.Join(filepath.Dir(configPath), v.text)
}

// unknownVariables warns of misspelt variables. They cannot be errors, since
// Kubernetes adds names such as FENCEPOST_REDIS_PORT for a service.
func unknownVariables() []string {
	known := []string{configVariable}
	for _, k := range schema() {
		known = append(known, k.variable())
	}
	var warnings []string
	for _, entry := range os.Environ() {
		name, _, _ := strings.Cut(entry, "=")
		upper := strings.ToUpper(name)
		if !strings.HasPrefix(upper, variablePrefix) || strings.HasPrefix(upper, testVariables) || slices.Contains(known, name) {
			continue
		}
		warning := fmt.Sprintf("%s is not a setting and is ignored", safetext.Value(name))
		if near := nearest(upper, known); near != "" {
			warning += "; did you mean " + near + "?"
		}
		warnings = append(warnings, warning)
	}
	slices.Sort(warnings)
	return warnings
}

// nearest returns the candidate that is at most two slips from name, or "".
func nearest(name string, candidates []string) string {
	best, least := "", 3
	for _, candidate := range candidates {
		if distance := levenshtein.ComputeDistance(name, candidate); distance < least {
			best, least = candidate, distance
		}
	}
	return best
}
