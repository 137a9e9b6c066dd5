package streams

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/streambed/streambed/streams/internal/run"
)

// String lists the steps, each with its number, the steps that it reads and its store.
func (t *Topology) String() string {
	if t == nil {
		return "no topology"
	}
	var text strings.Builder
	fmt.Fprintf(&text, "application %s\n", t.name)
	for _, n := range t.nodes {
		fmt.Fprintf(&text, "%d: %s", n.ID, n.Name)
		if inputs := n.DrawnInputs(t.nodes); len(inputs) > 0 {
			fmt.Fprintf(&text, " <- %s", numbers(inputs))
		}
		if len(n.Uses) > 0 {
			fmt.Fprintf(&text, " uses %s", numbers(n.Uses))
		}
		if n.Store != nil {
			fmt.Fprintf(&text, " [%v]", n.Store.Schema)
		}
		text.WriteByte('\n')
	}
	return text.String()
}

func numbers(nodes []*run.Node) string {
	var ids []string
	for _, n := range nodes {
		ids = append(ids, strconv.Itoa(n.ID))
	}
	return strings.Join(ids, ", ")
}

// Mermaid draws the topology as a flowchart in the Mermaid language. Topics are
// slanted, and steps with a store are cylinders.
func (t *Topology) Mermaid() string {
	var text strings.Builder
	text.WriteString("flowchart TD\n")
	if t == nil {
		return text.String()
	}
	escape := strings.NewReplacer(`"`, "#quot;", "<", "#lt;", ">", "#gt;", "#", "#35;", "\n", " ")
	for _, n := range t.nodes {
		shape := `s%d["%s"]`
		if n.Source != nil || len(n.Sinks) > 0 {
			shape = `s%d[/"%s"/]`
		} else if n.Store != nil {
			shape = `s%d[("%s")]`
		}
		fmt.Fprintf(&text, "  "+shape+"\n", n.ID, escape.Replace(n.Name))
		for _, in := range n.DrawnInputs(t.nodes) {
			fmt.Fprintf(&text, "  s%d --> s%d\n", in.ID, n.ID)
		}
		for _, store := range n.Uses {
			fmt.Fprintf(&text, "  s%d -.- s%d\n", n.ID, store.ID)
		}
		for _, reader := range t.nodes {
			if len(n.Sinks) > 0 && reader.Source != nil && reader.Source.Topic == n.Sinks[0].Name {
				fmt.Fprintf(&text, "  s%d -.-> s%d\n", n.ID, reader.ID)
			}
		}
	}
	return text.String()
}
