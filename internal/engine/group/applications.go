package group

import "github.com/streambed/streambed/internal/ground/errs"

// Applications says which groups belong to applications. An application keeps state
// that was computed from the records before its group's offsets. So nobody else may
// commit to that group, move it back or delete it, even while the application is stopped.
type Applications interface {
	// Exists reports whether the group of that name is an application's. It counts the
	// commits that are not yet visible.
	Exists(name string) (bool, error)
	// Inputs returns each application's input topics. They are nil where they are not known.
	Inputs() (map[string][]string, error)
}

// refuseApplication returns an error for the group of an application or a worker, since the
// commits of a consumer would make it skip input.
func (g *Groups) refuseApplication(name string) error {
	isApplication, err := g.applications.Exists(name)
	if isApplication {
		return errs.New(errs.InUse, "group %s has the offsets of a streams application; use another name", name)
	}
	if err != nil {
		return err
	}
	return g.RefuseWork(name)
}
