// Package checks holds the tests of the project as a whole: that the public API
// keeps to its baseline, that the core stays light, and that the manual's
// snippets, links and test names are real.
package checks
