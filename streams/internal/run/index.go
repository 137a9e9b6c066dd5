package run

// indexedStore returns the name of the store whose rows an index finds, or "" if n is not an index.
func (n *Node) indexedStore() string {
	if !n.isIndex() {
		return ""
	}
	return n.Inputs[0].keeper().Store.Name
}
