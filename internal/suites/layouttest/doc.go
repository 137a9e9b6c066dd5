// Package layouttest reads the project's source, and checks that it keeps to the floors in
// docs/architecture.md and to the rules on what a package may import and export.
package layouttest
