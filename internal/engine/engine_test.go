package engine

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/streambed/streambed/internal/ground/errs"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/ground/store"
	"github.com/streambed/streambed/log"
)

func TestCloseStopsAttachmentsNewestFirstWhileWritesStillWork(t *testing.T) {
	db, err := Open("", store.Options{Memory: true})
	expect.OK(t, err)
	fault := errors.New("one fault")
	var stopped []string
	for _, name := range []string{"first", "detached", "last"} {
		detach, err := db.Attach(func() error {
			stopped = append(stopped, name)
			if err := errors.Join(db.Err(), db.Log().Create(t.Context(), name, log.Config{})); err != nil {
				t.Errorf("while stopping: %v", err)
			}
			if _, err := db.Attach(nil); !errors.Is(err, errs.Closed) {
				t.Errorf("Attach during Close returned %v", err)
			}
			return fault
		})
		expect.OK(t, err)
		if name == "detached" {
			detach()
		}
	}
	if err := db.Close(); !errors.Is(err, fault) || strings.Count(err.Error(), "one fault") != 1 {
		t.Errorf("Close returned %v, want the fault once", err)
	}
	if err := db.Close(); err != nil || !slices.Equal(stopped, []string{"last", "first"}) {
		t.Errorf("stopped %v, and a second Close returned %v", stopped, err)
	}
}
