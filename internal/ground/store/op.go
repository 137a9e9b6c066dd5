package store

// An Op is one part of a commit: some writes, or a condition for them.
type Op interface {
	// Check may refuse the whole commit, and changes no accepted state. It runs under the
	// commit lock, and its reads of the store see every earlier commit. On a full disk it runs
	// again, after other commits, so it must replace whatever it prepared for Apply.
	Check(w *Writer) error
	// Apply writes, and updates accepted state. It runs under the commit lock,
	// once every Check of the commit has passed.
	Apply(w *Writer)
	// Publish updates visible state. It runs under the publish lock, in commit
	// order, once the commit is durable, or at once if the store syncs on a timer.
	Publish()
}

// Funcs is an Op made of functions, any of which may be nil.
type Funcs struct {
	OnCheck   func(w *Writer) error
	OnApply   func(w *Writer)
	OnPublish func()
}

// Check calls OnCheck.
func (f Funcs) Check(w *Writer) error {
	if f.OnCheck == nil {
		return nil
	}
	return f.OnCheck(w)
}

// Apply calls OnApply.
func (f Funcs) Apply(w *Writer) {
	if f.OnApply != nil {
		f.OnApply(w)
	}
}

// Publish calls OnPublish.
func (f Funcs) Publish() {
	if f.OnPublish != nil {
		f.OnPublish()
	}
}
