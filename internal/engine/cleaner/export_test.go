package cleaner

// LimitTable makes compaction take several passes over few keys.
func (c *Cleaner) LimitTable(keys int) {
	c.rewriting <- struct{}{}
	c.tableKeys = keys
	<-c.rewriting
}
