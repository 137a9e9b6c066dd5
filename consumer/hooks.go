package consumer

import "slices"

// runHooks tells the hooks what has changed. It releases c.mu meanwhile, and other
// polls wait for it.
func (c *core) runHooks() {
	told := len(c.mu.lost)
	revoked := toRevoke(c.mu.lost)
	gained := slices.DeleteFunc(assigned(c.subs), func(r *partitionReader) bool { return r.readable })
	c.mu.hooksDue = false
	c.mu.runningHooks = true
	defer func() {
		for _, r := range gained {
			r.readable = true
		}
		c.mu.lost = slices.Delete(c.mu.lost, 0, told)
		c.mu.runningHooks = false
		c.resetCursor()
	}()
	c.unlocked(func() { c.callHook(c.opts.OnRevoked, revoked) })
	if c.mu.closing {
		return
	}
	for _, r := range gained {
		r.announced = true
	}
	c.mu.assignment = nil // so that followAssignment notices a partition that was revoked during the hook
	c.unlocked(func() { c.callHook(c.opts.OnAssigned, gained) })
}

// toRevoke returns the readers that OnRevoked must be told of, each only once.
func toRevoke(readers []*partitionReader) (revoked []*partitionReader) {
	for _, r := range readers {
		if r.announced {
			r.announced = false
			revoked = append(revoked, r)
		}
	}
	return revoked
}

// callHook calls hook once for each topic that the readers belong to.
func (c *core) callHook(hook func(string, []int), readers []*partitionReader) {
	if hook == nil {
		return
	}
	for _, s := range c.subs {
		var partitions []int
		for _, r := range readers {
			if r.sub == s {
				partitions = append(partitions, r.partition())
			}
		}
		slices.Sort(partitions)
		if len(partitions) > 0 {
			hook(s.name, partitions)
		}
	}
}

// unlocked calls f with c.mu released.
func (c *core) unlocked(f func()) {
	c.mu.Unlock()
	defer c.mu.Lock()
	f()
}
