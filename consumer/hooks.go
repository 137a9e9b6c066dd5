package consumer

import "slices"

// announce tells the hooks what has changed. It releases c.mu meanwhile, and other
// polls keep to the partitions that are readable already.
func (c *core) announce() {
	told := len(c.mu.lost)
	revoked := toRevoke(c.mu.lost)
	gained := slices.DeleteFunc(assigned(c.subs), func(cur *cursor) bool { return cur.readable })
	c.mu.news = false
	c.mu.announcing = true
	defer func() {
		for _, cur := range gained {
			cur.readable = true
		}
		c.mu.lost = slices.Delete(c.mu.lost, 0, told)
		c.mu.announcing = false
		c.mu.stale = true
	}()
	c.unlocked(func() { c.tell(c.opts.OnRevoked, revoked) })
	if c.mu.closing {
		return
	}
	for _, cur := range gained {
		cur.announced = true
	}
	c.mu.assignment = nil // so that follow notices one that was revoked during the hook
	c.unlocked(func() { c.tell(c.opts.OnAssigned, gained) })
}

// toRevoke returns the cursors that OnRevoked must be told of, each only once.
func toRevoke(cursors []*cursor) (revoked []*cursor) {
	for _, cur := range cursors {
		if cur.announced {
			cur.announced, revoked = false, append(revoked, cur)
		}
	}
	return revoked
}

func (c *core) tell(hook func(string, []int), cursors []*cursor) {
	if hook == nil {
		return
	}
	for _, s := range c.subs {
		var partitions []int
		for _, cur := range cursors {
			if cur.sub == s {
				partitions = append(partitions, cur.partition())
			}
		}
		slices.Sort(partitions)
		if len(partitions) > 0 {
			hook(s.name, partitions)
		}
	}
}

func (c *core) unlocked(f func()) {
	c.mu.Unlock()
	defer c.mu.Lock()
	f()
}
