// Package log describes topics and records as bytes.
package log
