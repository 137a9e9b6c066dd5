package main

import (
	"context"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/render"
	"github.com/streambed/streambed/streams"
)

const noiseBytes = 4 << 20

// buildNoise keeps data that does not compress three times: in topic noise, and in the table
// and the changelog of application copier.
func buildNoise(ctx context.Context, db *streambed.DB) error {
	noise := streambed.Topic[string, []byte]{Name: "noise"}
	random := rand.NewChaCha8([32]byte{})
	all := make([]streambed.Message[string, []byte], 256)
	for i := range all {
		all[i].Key = itoa(i)
		all[i].Value = make([]byte, noiseBytes/len(all))
		_, _ = random.Read(all[i].Value) // it never fails
	}
	if err := writeMessages(ctx, db, noise, all...); err != nil {
		return err
	}
	copier := streams.New("copier")
	streams.From(copier, noise).GroupByKey().Reduce("last", func(_, b []byte) []byte { return b }, streams.Changelog())
	app, err := streams.Start(ctx, db, copier, nil)
	if err != nil {
		return err
	}
	return errors.Join(app.CatchUp(ctx), app.Close())
}

// No cleaner runs after the command, so it must free the space itself.
func TestRemovingGivesTheSpaceBackBeforeTheCommandEnds(t *testing.T) {
	t.Parallel()
	for command, copiesLeft := range map[string]int64{
		"topic delete noise":          2,
		"topic trim noise --all":      2,
		"group delete copier --force": 1,
	} {
		dir := built(t, buildNoise)
		messages := new(strings.Builder)
		c := &cli{stdout: messages, stderr: messages}
		if code := c.run(t.Context(), append(strings.Fields(command), "--yes", "--dir", dir)); code != exitOK {
			t.Fatalf("%s ended with %d: %s", command, code, messages)
		}
		expect.OK(t, os.Remove(filepath.Join(dir, "RESERVE"))) // it holds no data
		if size := sizeOfFiles(dir); size > copiesLeft*noiseBytes+noiseBytes/2 {
			t.Errorf("%s left %s, for %s of data", command, render.Size(size), render.Size(copiesLeft*noiseBytes))
		}
	}
}
