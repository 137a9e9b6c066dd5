package main

import (
	"strings"
	"testing"
)

func TestProgressSharesItsLineWithMessages(t *testing.T) {
	var screen strings.Builder
	c := &cli{stderr: &screen}
	want := func(text string) {
		t.Helper()
		if screen.String() != text {
			t.Errorf("got %q, want %q", screen.String(), text)
		}
		screen.Reset()
	}
	c.lastLine.draw(&screen, "Loading", 0)
	want("\rLoading")
	c.lastLine.draw(&screen, "Done", 80)
	want("\rDone   ")
	c.say("A note.")
	want("\r      \rA note.\n")
	c.say("Another.")
	want("Another.\n")
	c.lastLine.draw(&screen, "a注文.csv", 7) // each of the two takes two columns, and the last three stay free
	want("\ra注")
	c.lastLine.replace(&screen, "")
	want("\r     \r")
}
