// Package lua holds the scripts that fencepost runs on Redis. It is here to be
// read: programs use redislease and fencedstore, and the scripts' arguments
// and replies may change in any release.
//
// Each folder is a family of operations on one kind of record. Its lib folder
// knows the record's fields, and every other file is one operation, with a
// header that gives its keys, arguments and replies.
package lua

import (
	"embed"
	"io/fs"
	"strings"
)

//go:embed batch.lua */*.lua */lib/*.lua
var files embed.FS

// Script joins a family ("lease", "store" or "fleet") into one script: its lib
// files in name order, its operations, and the loop that runs a batch of them.
// It returns "" for any other family.
func Script(family string) string {
	var script strings.Builder
	script.WriteString("local ops, sharedArgs = {}, 0\n")
	for _, pattern := range []string{family + "/lib/*.lua", family + "/*.lua", "batch.lua"} {
		paths, _ := fs.Glob(files, pattern)
		if len(paths) == 0 && pattern == family+"/*.lua" {
			return ""
		}
		for _, path := range paths {
			source, _ := files.ReadFile(path) // just listed, and embedded
			script.Write(source)
			script.WriteByte('\n')
		}
	}
	return script.String()
}
