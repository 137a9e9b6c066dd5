// Package mirror tests the streambed command's mirrors: to and from a real Kafka broker,
// and from one Streambed to another, with each of them killed along the way.
package mirror
