package admin

import (
	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/clock"
	"github.com/streambed/streambed/internal/typed/access"
)

// Clock returns the database's clock, by which a view tells ages and takes samples. That of a
// database in another process, or of a closed one, is the system's.
func (s *Service) Clock() streambed.Clock {
	db, err := s.conn().DB()
	if err != nil {
		return &clock.System{}
	}
	return access.Engine(db).Clock()
}
