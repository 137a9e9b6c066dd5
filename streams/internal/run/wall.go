package run

// WallNow reads the database's clock, in Unix milliseconds. Any goroutine may call it.
func (g *Graph) WallNow() int64 { return g.app.db.Clock().Now().UnixMilli() }
