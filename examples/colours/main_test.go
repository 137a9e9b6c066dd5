package main

import (
	"strings"
	"testing"

	"github.com/streambed/streambed/streambedtest"
)

func Example() {
	main()
	// Output:
	// Updates:
	// red,1
	// blue,1
	// green,1
	// red,0
	// blue,2
	//
	// Table:
	// blue,2
	// green,1
	// red,0
}

func TestOffPaletteChoicesAreIgnoredAndLeaversAreSubtracted(t *testing.T) {
	var out strings.Builder
	err := run(t.Context(), streambedtest.Open(t), []choice{
		{Key: "ada", Value: "red"},
		{Key: "ada", Value: "mauve"},
		{Key: "bob", Value: "green"},
		{Key: "bob", Tombstone: true},
	}, &out)
	if err != nil {
		t.Fatal(err)
	}
	if want := "Table:\ngreen,0\nred,1\n"; !strings.HasSuffix(out.String(), want) {
		t.Errorf("got\n%s\nwant it to end with\n%s", &out, want)
	}
}
