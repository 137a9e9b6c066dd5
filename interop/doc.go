// Package interop holds the tests that need other programs, such as a browser. It
// is a module of its own, so that their libraries stay out of Streambed's go.mod.
//
// install.sh installs those programs on Debian.
package interop
