// Package tracing follows a trace through a database with OpenTelemetry's SDK, in memory.
package tracing
