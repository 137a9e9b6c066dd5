// Package contracttest tests promises that span the whole library: it compares random calls
// with a model, takes each limit to its edge, and has every kind of reader miss a deletion.
package contracttest
