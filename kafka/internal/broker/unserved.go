package broker

import (
	"cmp"
	"errors"
	"reflect"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// refuseTheRest makes UNSUPPORTED_VERSION the answer to each kind and version of request
// that the protocol has and all lacks. None of these is advertised.
func refuseTheRest(all apis) {
	for key := range int16(kmsg.MaxKey + 1) {
		served, ok := all[key]
		if !ok {
			served.max = -1
		}
		guarded := served
		guarded.handle = func(c *call) kmsg.Response {
			if version := c.request.GetVersion(); version < served.min || version > served.max {
				return c.unserved()
			}
			return served.handle(c)
		}
		// ApiVersions has its own answer to a version that is too new.
		if key != kmsg.ApiVersions.Int16() && kmsg.RequestForKey(key) != nil {
			all[key] = guarded
		}
	}
}

func (c *call) unserved() kmsg.Response {
	name := kmsg.NameForKey(c.request.Key())
	c.db.Logger().Debug("refused a Kafka request that is not served",
		"client", c.socket.RemoteAddr(), "request", name, "version", c.request.GetVersion())
	if produce, ok := c.request.(*kmsg.ProduceRequest); ok {
		c.finish = func() {}
		if produce.Acks == 0 { // Such a producer reads no response, and can learn of an error only so.
			c.noResponse = true
			c.closeReason = errors.New("it produced in a format from before Kafka 0.11")
		}
	}
	response := c.request.ResponseKind()
	refuseEach(reflect.ValueOf(response).Elem(), reflect.ValueOf(c.request).Elem())
	return response
}

// requestLists has the request's name for each list that a response names otherwise.
var requestLists = map[string]string{"Groups": "GroupIDs", "TransactionStates": "TransactionalIDs"}

// refuseEach puts UNSUPPORTED_VERSION into a response, or into a part of one.
//
// Many responses have an error only for each topic, partition or group, and a client would
// take an empty list for success. So each list of the request gets its entries back, each
// with the error. kmsg gives the two sides' fields the same names.
func refuseEach(answer, asked reflect.Value) {
	named := false
	for field, out := range answer.Fields() {
		switch {
		case field.Name == "ErrorCode":
			out.SetInt(int64(kerr.UnsupportedVersion.Code))
		case asked.Kind() != reflect.Struct: // It is a bare name or number, which comes first in the answer.
			if !named && field.Type == asked.Type() {
				out.Set(asked)
				named = true
			}
		case field.Name != "UnknownTags":
			in := cmp.Or(asked.FieldByName(field.Name), asked.FieldByName(requestLists[field.Name]))
			if in.IsValid() {
				echo(out, in)
			}
		}
	}
}

func echo(out, in reflect.Value) {
	switch {
	case out.Type() == in.Type():
		out.Set(in)
	case out.Kind() == reflect.Slice && in.Kind() == reflect.Slice && out.Type().Elem().Kind() == reflect.Struct:
		out.Set(reflect.MakeSlice(out.Type(), in.Len(), in.Len()))
		for i := range in.Len() {
			out.Index(i).Addr().Interface().(interface{ Default() }).Default()
			refuseEach(out.Index(i), in.Index(i))
		}
	}
}
