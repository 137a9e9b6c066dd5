// Package child runs other programs for a test, on Linux. None outlives its test.
package child
