package topology_test

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/fencepost/fencepost/internal/testbed/servers"
	"github.com/fencepost/fencepost/lua"
)

// The rows of the table in docs/redis.md.
const (
	aclEverything  = "Everything"
	aclLeases      = "Leases"
	aclCheckpoints = "Checkpoints"
	aclFleet       = "Fleets, besides leases"
	aclChannels    = "Prompt hand-offs"
	aclReplicas    = "Replica acknowledgement"
	aclShards      = "Cluster, from Redis 7"
	aclCluster     = "Cluster"
)

// leastACL returns what the manual says that a user of d needs, for some rows.
func leastACL(t *testing.T, d deployment, rows ...string) (rules []string) {
	t.Helper()
	manual := of(os.ReadFile("../../docs/redis.md")).must(t)
	rows = append([]string{aclEverything}, rows...)
	if d.cluster != nil {
		if rows = append(rows, aclCluster); !strings.HasPrefix(d.nodes[0].Version(), "redis 6") {
			rows = append(rows, aclShards)
		}
	}
	for _, row := range rows {
		m := regexp.MustCompile(`(?m)^\| ` + regexp.QuoteMeta(row) + " \\| `([~&+].*)` \\|\r?$").FindSubmatch(manual)
		if m == nil {
			t.Fatalf("docs/redis.md has no ACL for %q", row)
		}
		rules = append(rules, strings.Fields(strings.ReplaceAll(string(m[1]), `\|`, "|"))...)
	}
	return rules
}

// Running the scripts would miss a command on a rare path, so this reads them.
func TestDocumentedACLIsExactlyWhatTheScriptsCall(t *testing.T) {
	call := regexp.MustCompile(`\w\(\s*'([A-Z]{3,})'[,)]`)
	sentByGo := []string{"evalsha", "eval", "scan", "subscribe", "ping", "ssubscribe", "sunsubscribe"}
	for family, rows := range map[string][]string{
		"lease": {aclLeases, aclChannels, aclShards}, "store": {aclCheckpoints}, "fleet": {aclFleet, aclLeases, aclChannels, aclShards},
		"job": {aclLeases, aclCheckpoints, aclChannels, aclShards},
	} {
		script := lua.Script(family)
		if family == "fleet" || family == "job" {
			script += lua.Script("lease")
		}
		if family == "job" {
			script += lua.Script("store")
		}
		called := slices.Clone(sentByGo)
		for _, m := range call.FindAllStringSubmatch(script, -1) {
			called = append(called, strings.ToLower(m[1]))
		}
		allowed := slices.Clone(sentByGo)
		for _, rule := range leastACL(t, deployment{}, rows...) {
			if command, ok := strings.CutPrefix(rule, "+"); ok {
				command, _, _ = strings.Cut(command, "|")
				allowed = append(allowed, command)
			}
		}
		slices.Sort(called)
		slices.Sort(allowed)
		if called, allowed = slices.Compact(called), slices.Compact(allowed); !slices.Equal(called, allowed) {
			t.Errorf("%s: docs/redis.md has drifted from the scripts\n called: %v\nallowed: %v", family, called, allowed)
		}
	}
}

// wantNoDenials checks that Redis refused user nothing that the product hid.
func (d deployment) wantNoDenials(t *testing.T, user string) {
	t.Helper()
	for _, node := range d.nodes {
		for _, entry := range of(node.Do("ACL", "LOG", 128).Slice()).must(t) {
			fields, _ := entry.([]any)
			field := func(name string) string {
				value, _ := fields[slices.Index(fields, any(name))+1].(string)
				return value
			}
			// go-redis introduces itself with CLIENT commands, and does not need them.
			if field("username") == user && !strings.HasPrefix(field("object"), "client") {
				t.Errorf("%s was denied the %s %s", user, field("reason"), field("object"))
			}
		}
	}
}

func TestEachPartWorksWithOnlyItsOwnRights(t *testing.T) {
	t.Parallel()
	d := single(t, servers.Config{}, never)
	for user, part := range map[string]struct {
		rows []string
		test func(setup, *testing.T)
	}{
		"leases":      {[]string{aclLeases, aclChannels}, func(s setup, t *testing.T) { s.run(t, leaseCases) }},
		"checkpoints": {[]string{aclCheckpoints}, setup.storeConforms},
		"fleet":       {[]string{aclLeases, aclFleet, aclChannels}, setup.fleetFinishesEveryName},
	} {
		t.Run(user, func(t *testing.T) {
			d.addUser(t, user, append(leastACL(t, d, part.rows...), "+select"))
			part.test(setup{deployment: d, access: access{user: user, db: 3}}, t)
			d.wantNoDenials(t, user)
		})
	}
}
