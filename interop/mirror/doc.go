// Package mirror tests the streambed command's mirrors: to and from a real Kafka broker,
// and from a leader to its standby, with each of them killed along the way.
package mirror
