package topiclog

import (
	"crypto/rand"
	"encoding/base64"
	"encoding/binary"
)

// A UID is an identity that holds outside the database, as Kafka gives to its topics
// and clusters.
type UID [16]byte

// NewUID returns a random one.
func NewUID() (id UID) {
	_, _ = rand.Read(id[:]) // never fails
	return id
}

// String is in Kafka's notation.
func (id UID) String() string { return base64.RawURLEncoding.EncodeToString(id[:]) }

// UID returns what tells the topic from one that had or will have its name. A backup
// has the same.
func (t *Topic) UID() (id UID) {
	if stored, err := base64.RawURLEncoding.DecodeString(t.visible.Load().UID); err == nil && len(stored) == len(id) {
		return UID(stored)
	}
	// Salvage could not read its description. The id comes first, since Kafka reserves 0 and 1.
	binary.BigEndian.PutUint64(id[:], t.id)
	return id
}
