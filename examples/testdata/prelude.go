// Package manual has what the manual's snippets take for granted.
package manual

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/admin"
	"github.com/streambed/streambed/codec"
	"github.com/streambed/streambed/codec/protobuf"
	"github.com/streambed/streambed/console"
	"github.com/streambed/streambed/consumer"
	"github.com/streambed/streambed/kafka"
	"github.com/streambed/streambed/kafka/kafkatest"
	"github.com/streambed/streambed/producer"
	"github.com/streambed/streambed/streambedtest"
	"github.com/streambed/streambed/streams"
)

type (
	Order struct {
		Customer string
		Cents    int64
	}
	Customer struct{ Region string }
	Sale     struct {
		Region string
		Cents  int64
	}
	Click   struct{}
	Flight  struct{}
	Invoice struct{}
	Reading struct{}

	Event     interface{}
	Opened    struct{}
	Deposited struct{}
	Withdrawn struct{ Cents int64 }
	Account   struct{ Cents int64 }
	Snapshot  struct{ Version streambed.Version }
)

func (Account) After(Event) Account

// These stand for OpenTelemetry's, which the module does not import.
var (
	propagator interface {
		Inject(context.Context, streambed.HeaderCarrier)
		Extract(context.Context, streambed.HeaderCarrier) context.Context
	}
	tracer interface {
		Start(context.Context, string) (context.Context, interface{ End() })
	}
)

func deliver(Order) error
func newTopology() *streams.Topology

var (
	Orders, DeadLetters streambed.Topic[string, Order]
	Customers           streambed.Topic[string, Customer]
	Invoices            streambed.Topic[string, Invoice]
	Accounts            streambed.Topic[string, Event]
	Snapshots           streambed.Topic[string, Snapshot]
	Hourly              streambed.Topic[streams.Windowed[string], int64]
	Readings            streambed.Topic[string, int]
	Alerts              streambed.Topic[string, string]
	ErrOverdrawn        error

	ctx        context.Context
	db         *streambed.DB
	mux        *http.ServeMux
	p          *producer.Producer[string, Order]
	c          *consumer.Consumer[string, Order]
	t          *streams.Topology
	readings   streams.KStream[string, Reading]
	app        *streams.App
	ordersByID streams.KTable[string, Order]
	byCustomer streams.KIndex[string, string, Order]

	id        string
	cents     int64
	invoice   Invoice
	order     Order
	orders    []Order
	messages  []streambed.Message[string, Order]
	r, record streambed.Record[string, Order]
)
