// Package compact describes which records leave a topic, and when.
package compact
