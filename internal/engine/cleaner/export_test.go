package cleaner

// LimitKeyTable makes compaction take several passes over few keys.
func (c *Cleaner) LimitKeyTable(keys int) {
	c.rewriteLock <- struct{}{}
	c.tableKeys = keys
	<-c.rewriteLock
}
