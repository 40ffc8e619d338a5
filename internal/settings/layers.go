package settings

import (
	"fmt"
	"os"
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

// Layer is a place that a value can come from. A higher one wins.
type Layer int

// The layers, from lowest to highest.
const (
	FromDefault Layer = iota
	FromFile
	FromEnv
	FromFlag
)

func (l Layer) String() string { return [...]string{"default", "file", "env", "flag"}[l] }

// Setting is one key's value in force.
type Setting struct {
	Key    string
	Value  string // in its normal spelling, with secrets masked; empty if unset
	Layer  Layer
	Source string // "app.yaml:12", "FENCEPOST_LEASE_TTL" or "--redis"; empty for a default
}

// String names the key and where it was set, for errors.
func (s Setting) String() string {
	if s.Source == "" {
		return s.Key
	}
	return s.Key + " (" + s.Source + ")"
}

// Flag gives a key its value from the command line.
type Flag struct {
	Key   string // "redis.url"
	Name  string // "--redis"
	Value string // ignored if empty
}

// A value is a key's text as it was given, before it is parsed.
type value struct {
	Setting
	text string
}

// values holds a value for each key's name.
type values map[string]value

// layer has viper pick each key's value. What viper is given carries its source,
// and is opaque to it, so it cannot rewrite 0123 or read 30 as 30ns.
func layer(keys []Key, file values, flags []Flag) values {
	layers, fromFile := viper.New(), map[string]any{}
	for _, k := range keys {
		layers.SetDefault(k.name, value{Setting{Key: k.name}, k.fallback})
		layers.MustBindEnv(k.name, k.variable())
		if v, ok := file[k.name]; ok {
			fromFile[k.name] = v
		}
	}
	_ = layers.MergeConfigMap(fromFile) // it has no way to fail
	for _, flag := range flags {
		if flag.Value != "" {
			layers.Set(flag.Key, value{Setting{Key: flag.Key, Layer: FromFlag, Source: flag.Name}, flag.Value})
		}
	}

	picked := values{}
	for _, k := range keys {
		switch v := layers.Get(k.name).(type) {
		case value:
			picked[k.name] = v
		case string: // viper read it itself
			picked[k.name] = value{Setting{Key: k.name, Layer: FromEnv, Source: k.variable()}, v}
		}
	}
	return picked
}

var looksLikeVariable = regexp.MustCompile(`\$\{[A-Za-z_]\w*(:?-[^}]*)?\}`)

// warnings finds variables that will not do what they seem to. A misspelt one is
// no error, since Kubernetes adds names such as FENCEPOST_REDIS_PORT for a service.
func warnings(keys []Key, given values) (found []string) {
	known := []string{configVariable}
	for _, k := range keys {
		known = append(known, k.variable())
		if v := given[k.name]; v.Layer == FromFile && looksLikeVariable.MatchString(v.text) {
			found = append(found, fmt.Sprintf("%s is taken as written: variables are not expanded in the file; set %s instead", v.Setting, k.variable()))
		}
	}
	for _, entry := range slices.Sorted(slices.Values(os.Environ())) {
		name, _, _ := strings.Cut(entry, "=")
		if upper := strings.ToUpper(name); strings.HasPrefix(upper, variablePrefix) && !strings.HasPrefix(upper, testVariables) && !slices.Contains(known, name) {
			found = append(found, safetext.Value(name)+" is not a setting and is ignored"+didYouMean(upper, known))
		}
	}
	return found
}

// didYouMean offers the nearest candidate, if it is at most two slips from name.
func didYouMean(name string, candidates []string) (offer string) {
	least := 3
	for _, candidate := range candidates {
		if distance := levenshtein.ComputeDistance(name, candidate); distance < least {
			offer, least = "; did you mean "+candidate+"?", distance
		}
	}
	return offer
}
