package streambed_test

import (
	"slices"
	"testing"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/suites/testdb"
	"github.com/streambed/streambed/log"
)

// buried returns a topic without shapes, in which one value lies at an offset among 2,000 of another.
func buried(t *testing.T, rare []byte, offset int, common []byte) *streambed.DB {
	db := withoutShapes(t)
	records := slices.Repeat([]log.Entry{{Key: []byte("k"), Value: common}}, 2000)
	records[offset].Value = rare
	expect.OK(t, testdb.WriteRaw(db, "t", records...))
	return db
}

func TestTheRarerTypeOfATopicIsFoundBeforeItIsRefused(t *testing.T) {
	db := buried(t, packed(t, inAmount{1}), 777, packed(t, inCents{2}))
	expect.OK(t, appendOne(t, db, of[inCents](), "k", inCents{3}))
	expect.OK(t, appendOne(t, db, of[inAmount](), "k", inAmount{4}))
}

func TestAFieldOfTheOldestRecordCannotBeRenamedUnnoticed(t *testing.T) {
	type renamed struct {
		Cents  int64
		Remark string `json:",omitempty"`
	}
	db := buried(t, packed(t, withNote{1, "old"}), 0, packed(t, inCents{2}))
	wantMisfit(t, db, of[renamed](), renamed{}, "Note", "Remark")
}
