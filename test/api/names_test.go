package api

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/fencepost/fencepost/config"
	"github.com/fencepost/fencepost/internal/testbed/servertest"
	"github.com/fencepost/fencepost/metrics"
	"github.com/fencepost/fencepost/redislease/fleet"
)

func TestConfigurationKeysAndVariables(t *testing.T) {
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "FENCEPOST_") {
			t.Setenv(name, "")
		}
	}
	_, defaults, err := config.ForCommand("")
	if err != nil {
		t.Fatal(err)
	}
	// A variable is read if it is named as a value's source, or in the error about it.
	isRead := func(variable string) bool {
		t.Setenv(variable, "missing")
		defer t.Setenv(variable, "")
		_, s, err := config.ForCommand("")
		if err != nil {
			return strings.Contains(err.Error(), "("+variable+")") || os.IsNotExist(err)
		}
		for _, setting := range s.All() {
			if setting.Source == variable {
				return true
			}
		}
		return false
	}

	var current []string
	variables := []string{"FENCEPOST_CONFIG"}
	for _, setting := range defaults.All() {
		current = append(current, "key "+setting.Key)
		if setting.Value != "" {
			current = append(current, "key "+setting.Key+" defaults to "+setting.Value)
		}
		variables = append(variables, "FENCEPOST_"+strings.ToUpper(strings.ReplaceAll(setting.Key, ".", "_")))
	}
	for _, variable := range variables {
		if isRead(variable) {
			current = append(current, "variable "+variable)
		}
	}
	golden(t, "settings.txt", current)
}

// description matches the text of a prometheus.Desc, which has no accessors.
var description = regexp.MustCompile(`fqName: "(\w+)".*constLabels: \{(.*)\}, variableLabels: \{(.*)\}\}`)

func TestMetricNames(t *testing.T) {
	rdb := servertest.Client(t, servertest.Mini(t))
	observer, err := metrics.NewObserver(rdb, metrics.ObserverOptions{})
	if err != nil {
		t.Fatal(err)
	}
	f, err := fleet.New(rdb, nil, "name", fleet.Options{})
	if err != nil {
		t.Fatal(err)
	}
	descs := make(chan *prometheus.Desc)
	go func() {
		defer close(descs)
		for _, collector := range []prometheus.Collector{metrics.NewCollector(), observer, metrics.NewFleetCollector("name"), metrics.NewFleetObserver(f)} {
			collector.Describe(descs)
		}
	}()
	var current []string
	for desc := range descs {
		if parts := description.FindStringSubmatch(desc.String()); parts == nil {
			t.Errorf("cannot read %s", desc)
		} else {
			current = append(current, parts[1]+"{"+strings.Trim(parts[2]+","+parts[3], ",")+"}")
		}
	}
	golden(t, "metrics.txt", current)
}
