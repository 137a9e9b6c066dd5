package log

// A SalvageReport says what streambed.Salvage found.
type SalvageReport struct {
	// Damage has an error for each file, block, batch or series of commits that could not
	// be read. If it is empty, the copy has everything.
	Damage []error
	// Records is how many records the copy has.
	Records int64
	// Gaps are where records may have been lost. Records that were lost from the very end of
	// a partition leave no gap, unless something else, such as a group's offset, shows that
	// they were there.
	Gaps []Gap
	// StateDropped says that the damage may have reached the tables of streams
	// applications, so all were left out. Such an application refuses to start until
	// it is told to reprocess its input, unless it has changelogs to rebuild from.
	// If groups' offsets were damaged too, so does any application on its first start.
	StateDropped bool
	// ScheduledSuspect says that the damage may have reached scheduled messages. The copy has all that
	// could be read. Some may be missing, and some that were appended or unscheduled may be back.
	ScheduledSuspect bool
	// WorkRepeats says that the damage may have reached the progress of work groups. Each goes on
	// from its oldest unacknowledged record, so it handles later ones again that were done.
	WorkRepeats bool
}

// A Gap is the offsets of a partition from From up to, but not including, To. In a
// compacted topic it may also include records that were saved.
type Gap struct {
	Topic     string
	Partition int
	From, To  int64
}
