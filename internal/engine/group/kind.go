package group

// Kind returns the kind of holder that a group is: Application, Push or Work. It is empty
// for a group of consumers, and for a name that is not in use.
func (g *Groups) Kind(name string) string {
	g.store.RLock()
	defer g.store.RUnlock()
	return g.holdings.byGroup[name].Kind
}
