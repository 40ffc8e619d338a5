// Package lua holds the scripts that fencepost runs on Redis. It is here to be
// read: programs use redislease and fencedstore, and the scripts' arguments
// and replies may change in any release.
//
// Each folder is a family of operations on one kind of record, and each file in
// it is one script, with a header that gives its keys, arguments and replies.
// A line such as
//
//	-- include record, rules
//
// stands for those files, from the family's lib folder or else the common one.
// A name such as store/put is another family's, and belongs in a block of its own.
// A script gets each of them once, at its first mention. Every script but
// the probe's begins with lib/conditions.lua.
package lua

import (
	"embed"
	"io/fs"
	"path"
	"strings"
)

//go:embed lib lease store job fleet probe
var files embed.FS

// Script returns an operation's script with its includes, given a name such as
// "lease/grant". Given a family ("lease", "store", "job", "fleet" or "probe"), it returns all
// of that family's scripts, each in a block. It returns "" for any other name.
func Script(name string) string {
	var script strings.Builder
	switch family, _, isOperation := strings.Cut(name, "/"); {
	case family != "lease" && family != "store" && family != "job" && family != "fleet" && family != "probe":
	case isOperation:
		var body strings.Builder
		if expand(&body, family, name+".lua", map[string]bool{}) && family != "probe" {
			expand(&script, family, "lib/conditions.lua", nil)
		}
		script.WriteString(body.String())
	default:
		operations, _ := fs.Glob(files, family+"/*.lua") // the pattern is valid
		for _, file := range operations {
			script.WriteString("do\n" + Script(strings.TrimSuffix(file, ".lua")) + "end\n")
		}
	}
	return script.String()
}

// expand writes a file and its includes, and reports whether there is such a file.
func expand(script *strings.Builder, family, file string, included map[string]bool) bool {
	source, err := files.ReadFile(file)
	for line := range strings.Lines(string(source)) {
		names, isInclude := strings.CutPrefix(strings.TrimSpace(line), "-- include ")
		if !isInclude {
			script.WriteString(line)
			continue
		}
		for name := range strings.SplitSeq(names, ", ") {
			family := family
			if other, own, qualified := strings.Cut(name, "/"); qualified {
				family, name = other, own
			}
			if included[family+"/"+name] {
				continue
			}
			included[family+"/"+name] = true
			if !expand(script, family, path.Join(family, "lib", name+".lua"), included) &&
				!expand(script, family, path.Join("lib", name+".lua"), included) {
				panic("lua: " + file + " includes " + name + ", which does not exist")
			}
		}
	}
	return err == nil
}
