package streams_test

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/engine/apps/layout"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/internal/ground/store/disktest"
	"github.com/streambed/streambed/internal/suites/testdb"
	"github.com/streambed/streambed/internal/typed/access"
	"github.com/streambed/streambed/streams"
)

// No four bytes of these occur elsewhere, so a compressed batch has them as they are, the first time.
const secretKey, secretValue = "Qz7xW!kJ9pV", "Yb3#nR8uTq5"

// withSecrets spells out KEY and VALUE in a script.
var withSecrets = strings.NewReplacer("KEY", secretKey, "VALUE", secretValue).Replace

func hasSecret(text string) bool {
	return strings.Contains(text, secretKey) || strings.Contains(text, secretValue)
}

// filesWithSecrets looks for the value, and for the key, its hash and its form in JSON.
func filesWithSecrets(t *testing.T, disk *disktest.Disk) (names []string) {
	t.Helper()
	hash := sha256.Sum256([]byte(secretKey))
	inJSON := base64.StdEncoding.EncodeToString([]byte(secretKey))
	files, err := disk.Files(testdb.Dir)
	expect.OK(t, err)
	for name, data := range files {
		if hasSecret(string(data)) || bytes.Contains(data, hash[:16]) || bytes.Contains(data, []byte(inJSON)) {
			names = append(names, name)
		}
	}
	return names
}

func expectNoSecrets(t *testing.T, disk *disktest.Disk) {
	t.Helper()
	if names := slices.Concat(filesWithSecrets(t, disk), filesWithSecrets(t, disk.Crash(0, 0))); len(names) > 0 {
		t.Errorf("the key or its value is still in %v", names)
	}
}

// allHeld returns every record, and every entry of an application's stores but their clocks and counters,
// by the name of the place that has it.
func allHeld(t *testing.T, db *streambed.DB, app string) map[string][]string {
	t.Helper()
	held := map[string][]string{}
	isCounter := func(entry []byte) bool {
		return len(entry) == 1 && (entry[0] == layout.PartClock || entry[0] == layout.PartArrivals)
	}
	for r, err := range db.ReadAll(t.Context(), streambed.Seq{}) {
		expect.OK(t, err)
		if !isCounter(r.Key) {
			held["topic "+r.Topic] = append(held["topic "+r.Topic], fmt.Sprintf("%s=%s", r.Key, r.Value))
		}
	}
	src := access.Engine(db).Store()
	c, err := layout.LoadCatalog(src, app)
	expect.OK(t, err)
	for name, s := range c.Stores {
		place, prefix := streambed.Place{Application: app, Store: name}.String(), layout.StorePrefix(c.ID, s.ID)
		expect.OK(t, store.ScanPrefix(src, prefix, func(key, value []byte) error {
			if entry := key[len(prefix):]; !isCounter(entry) {
				held[place] = append(held[place], fmt.Sprintf("%s=%s", entry, value))
			}
			return nil
		}))
	}
	return held
}

// eraseKey returns the report.
func eraseKey[K, V any](t *testing.T, db *streambed.DB, from streambed.Topic[K, V], key K) (report streambed.ErasureReport) {
	t.Helper()
	expect.OK(t, from.Erase(t.Context(), db, key, streambed.ReportTo(&report)))
	return report
}

// placeNames returns the names of some stores and topics.
func placeNames(places []streambed.Place) string {
	var names []string
	for _, p := range places {
		names = append(names, p.Store+p.Topic)
	}
	return strings.Join(names, " ")
}

// runningAndStopped runs a test twice. It calls stop before it erases, which closes the applications the second time.
func runningAndStopped(t *testing.T, test func(t *testing.T, running bool, stop func(...*streams.App))) {
	t.Run("running", func(t *testing.T) { test(t, true, func(...*streams.App) {}) })
	t.Run("stopped", func(t *testing.T) {
		test(t, false, func(apps ...*streams.App) {
			for _, app := range apps {
				expect.OK(t, app.Close())
			}
		})
	})
}
