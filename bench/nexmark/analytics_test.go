package nexmark

import "testing"

var analyticsChecks = map[string]func(*testing.T){}
