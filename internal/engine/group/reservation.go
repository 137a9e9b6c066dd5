package group

import (
	"github.com/streambed/streambed/internal/engine/topiclog"
	"github.com/streambed/streambed/internal/ground/errs"
)

// A Reservation is the sole use of a group. While it lasts, no member can join.
type Reservation struct {
	groups  *Groups
	name    string
	remote  bool           // it is on behalf of Kafka clients
	work    bool           // it is a worker's
	members []RemoteMember // under groups.mu
}

// A RemoteMember is a member that belongs to another process.
type RemoteMember struct {
	Name       string
	Partitions map[*topiclog.Topic][]int
}

// Reserve gives the caller sole use of a group until it calls release.
func (g *Groups) Reserve(name string) (release func(), err error) {
	r := &Reservation{groups: g, name: name}
	if err := r.acquire(); err != nil {
		return nil, err
	}
	return r.Release, nil
}

// ReserveRemote is Reserve on behalf of Kafka clients, who share the group among
// themselves. It refuses the group of an application.
func (g *Groups) ReserveRemote(name string) (*Reservation, error) {
	r := &Reservation{groups: g, name: name, remote: true}
	if err := r.acquire(); err != nil {
		return nil, err
	}
	if err := g.refuseApplication(name); err != nil {
		r.Release()
		return nil, err
	}
	return r, nil
}

func (r *Reservation) acquire() error {
	if err := ValidateName(r.name); err != nil {
		return err
	}
	g := r.groups
	g.mu.Lock()
	defer g.mu.Unlock()
	if other := g.reserved[r.name]; other != nil {
		return other.errInUse()
	}
	if g.memberships[r.name] != nil {
		return errs.New(errs.InUse, "group %s is in use by consumers; close them first, or use another name", r.name)
	}
	if g.pending[r.name] > 0 && !r.remote {
		return errPending(r.name)
	}
	g.reserved[r.name] = r
	return nil
}

// CountPending changes the count of a group's offsets that open Kafka transactions will store if they
// commit. While there are any, only Kafka's clients can use the group: they know to wait for the outcome.
func (g *Groups) CountPending(name string, change int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.pending[name] += change
	if g.pending[name] == 0 {
		delete(g.pending, name)
	}
}

func errPending(name string) error {
	return errs.New(errs.InUse, "group %s has offsets in an open Kafka transaction; "+
		"wait until that ends, or abort it with `streambed transaction abort`", name)
}

func (r *Reservation) errInUse() error {
	if r.work {
		return errs.New(errs.InUse, "group %s is in use by a call of consumer.Work; stop that first, or use another name", r.name)
	}
	if r.remote {
		return errs.New(errs.InUse, "group %s is in use by Kafka clients; close them first, or use another name", r.name)
	}
	return errs.New(errs.InUse, "group %s is in use by a running application; close that first, or use another name", r.name)
}

// Release ends the reservation. Releasing again does nothing.
func (r *Reservation) Release() {
	r.groups.mu.Lock()
	defer r.groups.mu.Unlock()
	if r.groups.reserved[r.name] == r {
		delete(r.groups.reserved, r.name)
	}
}

// SetMembers sets the members that the group is described with. It keeps the slice.
func (r *Reservation) SetMembers(members []RemoteMember) {
	r.groups.mu.Lock()
	defer r.groups.mu.Unlock()
	r.members = members
}

func (r *Reservation) describe(v *view) {
	v.Held = !r.remote
	for _, m := range r.members {
		v.Members = append(v.Members, m.Name)
		for t, partitions := range m.Partitions {
			for _, p := range partitions {
				v.owners[partitionID{t.ID(), p}] = m.Name
			}
		}
	}
}
