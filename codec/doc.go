// Package codec turns keys and values into bytes and back.
package codec
