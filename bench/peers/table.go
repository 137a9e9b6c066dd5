package main

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
)

// table returns the comparisons as Markdown.
func table(comparisons []comparison) string {
	var b strings.Builder
	b.WriteString("| Work | Against | Ours | Peer | Ratio | Target | Met |\n|---|---|--:|--:|--:|--:|---|\n")
	for _, c := range comparisons {
		peer := ""
		if c.peer != "" {
			peer = c.peerFigure.String()
		}
		fmt.Fprintf(&b, "| %s | %s | %s | %s | %s | %s | %s |\n", c.work, c.against, c.ourFigure, peer, c.ratioText(), c.targetText(), c.verdict())
	}
	if slices.ContainsFunc(comparisons, func(c comparison) bool { return c.apart }) {
		b.WriteString("\n† The two figures are from different runs.\n")
	}
	return b.String()
}

func (c comparison) ratioText() string {
	if c.peer == "" || !c.complete() {
		return ""
	}
	text := rounded(c.score()) + "×"
	if c.sooner {
		text += " sooner"
	}
	if c.apart {
		text += " †"
	}
	return text
}

func (c comparison) targetText() string {
	sign := "≥ "
	if c.target.atMost {
		sign = "≤ "
	}
	switch {
	case c.target == target{}:
		return ""
	case c.peer == "":
		return sign + figure{value: c.target.value, metric: c.metric}.String()
	case c.target.orAtMost != 0:
		return sign + rounded(c.target.value) + "× or " + figure{value: c.target.orAtMost, metric: c.metric}.String()
	}
	return sign + rounded(c.target.value) + "×"
}

func (c comparison) verdict() string {
	switch {
	case !c.judged():
		return ""
	case c.met():
		return "yes"
	}
	return "**no**"
}

func (f figure) String() string {
	switch v := f.value; {
	case f.missing != "":
		return f.missing
	case f.metric == perSecond && v >= 1e6:
		return rounded(v/1e6) + " M/s"
	case f.metric == perSecond || f.metric == idealPerSecond:
		return rounded(v/1e3) + " k/s"
	case f.metric == perCPUSecond:
		return rounded(v/1e3) + " k/CPU-s"
	case f.metric == medianMicro || f.metric == p99Micro:
		return duration(v)
	case f.metric == seconds:
		return duration(v * 1e6)
	case f.metric == unopenedMiB:
		return rounded(v) + " MiB"
	case f.metric == cpuPercent:
		return rounded(v) + string(f.metric)
	}
	return rounded(f.value) + " " + string(f.metric)
}

func duration(micros float64) string {
	switch {
	case micros >= 1e6:
		return rounded(micros/1e6) + " s"
	case micros >= 1e3:
		return rounded(micros/1e3) + " ms"
	}
	return rounded(micros) + " µs"
}

// rounded keeps three significant digits, and never uses an exponent.
func rounded(v float64) string {
	if v == 0 {
		return "0"
	}
	text := strconv.FormatFloat(v, 'f', max(0, 2-int(math.Floor(math.Log10(v)))), 64)
	if strings.Contains(text, ".") {
		text = strings.TrimSuffix(strings.TrimRight(text, "0"), ".")
	}
	return text
}

func (s sample) String() string {
	var parts []string
	for _, m := range slices.Sorted(maps.Keys(s)) {
		parts = append(parts, rounded(s[m])+" "+string(m))
	}
	return strings.Join(parts, ", ")
}
