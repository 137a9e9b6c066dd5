package group

import (
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/errs"
)

// A Hold is the sole use of a group.
type Hold struct {
	groups *Groups
	name   string
	remote bool
	guests []Guest // under groups.mu
}

// A Guest is a member that belongs to another process.
type Guest struct {
	Name       string
	Partitions map[*topiclog.Topic][]int
}

// Hold gives the caller sole use of a group until it calls release.
func (g *Groups) Hold(name string) (release func(), err error) {
	h := &Hold{groups: g, name: name}
	if err := h.take(); err != nil {
		return nil, err
	}
	return h.Release, nil
}

// Lend is Hold on behalf of Kafka clients, who share the group among themselves.
func (g *Groups) Lend(name string) (*Hold, error) {
	h := &Hold{groups: g, name: name, remote: true}
	if err := h.take(); err != nil {
		return nil, err
	}
	if err := g.openToConsumers(name); err != nil {
		h.Release()
		return nil, err
	}
	return h, nil
}

func (h *Hold) take() error {
	if err := ValidateName(h.name); err != nil {
		return err
	}
	g := h.groups
	g.mu.Lock()
	defer g.mu.Unlock()
	if other := g.held[h.name]; other != nil {
		return other.refusal()
	}
	if g.rosters[h.name] != nil {
		return errs.New(errs.InUse, "group %s is in use by consumers; close them first, or use another name", h.name)
	}
	g.held[h.name] = h
	return nil
}

func (h *Hold) refusal() error {
	if h.remote {
		return errs.New(errs.InUse, "group %s is in use by Kafka clients; close them first, or use another name", h.name)
	}
	return errs.New(errs.InUse, "group %s is in use by a running application; close that first, or use another name", h.name)
}

// Release ends the hold. Releasing again does nothing.
func (h *Hold) Release() {
	h.groups.mu.Lock()
	defer h.groups.mu.Unlock()
	if h.groups.held[h.name] == h {
		delete(h.groups.held, h.name)
	}
}

// Show sets the members that the group is described with. It keeps the slice.
func (h *Hold) Show(guests []Guest) {
	h.groups.mu.Lock()
	defer h.groups.mu.Unlock()
	h.guests = guests
}

func (h *Hold) describe(v *view) {
	v.Held = !h.remote
	for _, guest := range h.guests {
		v.Members = append(v.Members, guest.Name)
		for t, partitions := range guest.Partitions {
			for _, p := range partitions {
				v.owners[place{t.ID(), p}] = guest.Name
			}
		}
	}
}
