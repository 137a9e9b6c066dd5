package render

import (
	"fmt"
	"strconv"
	"strings"
)

// Size returns a number of bytes as "512 B", "1 KiB" or "1.5 MiB".
// go-humanize's IBytes fails TestSize: it writes a byte less than 1 MiB as "1024 KiB".
func Size(bytes int64) string {
	if bytes < 1024 {
		return fmt.Sprintf("%d B", bytes)
	}
	size := float64(bytes) / 1024
	unit := 0
	for ; size >= 1023.95; unit++ {
		size /= 1024
	}
	return fmt.Sprintf("%s %ciB", strings.TrimSuffix(strconv.FormatFloat(size, 'f', 1, 64), ".0"), "KMGTPE"[unit])
}
