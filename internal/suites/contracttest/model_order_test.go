package contracttest

import (
	"cmp"
	"slices"

	"pgregory.net/rapid"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/internal/suites/testdb"
)

// compareSeq checks that a record has the Seq that it had when it was first read.
func (p *modelPartition) compareSeq(t *rapid.T, offset int64, seq streambed.Seq) {
	if offset >= p.end() || seq.IsZero() {
		t.Fatalf("read a record at offset %d with the Seq %v, in a partition that ends at %d", offset, seq, p.end())
	}
	if p.seqs[offset].IsZero() {
		p.seqs[offset] = seq
	}
	expect.Equal(t, seq, p.seqs[offset], "the Seq of a record that was read before")
}

// compareOrder checks that ReadAll gives the records that are left in the order of the calls
// that wrote them. The partitions must have been compared first.
func (m *machine) compareOrder(t *rapid.T) {
	type place struct {
		topic string
		at    streambed.Position
		seq   streambed.Seq
	}
	var want []place
	ranks := map[place]int{}
	for _, topic := range m.topics {
		for index, p := range topic.partitions {
			for _, r := range p.records {
				next := place{topic.Name, streambed.Position{Partition: index, Offset: r.Offset}, p.seqs[r.Offset]}
				want = append(want, next)
				ranks[next] = p.ranks[r.Offset]
			}
		}
	}
	slices.SortFunc(want, func(a, b place) int { return cmp.Compare(ranks[a], ranks[b]) })

	records, err := testdb.Collect(m.db.ReadAll(t.Context(), streambed.Seq{}))
	expect.OK(t, err)
	var got []place
	for i, r := range records {
		if i > 0 && r.Seq.Compare(records[i-1].Seq) <= 0 {
			t.Fatalf("ReadAll gave the Seq %v after %v", r.Seq, records[i-1].Seq)
		}
		got = append(got, place{r.Topic, r.Position, r.Seq})
	}
	expect.Equal(t, got, want, "ReadAll")
}
