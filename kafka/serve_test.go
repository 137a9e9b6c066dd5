package kafka_test

import (
	"crypto/tls"
	"encoding/binary"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/ground/expect"
	"github.com/streambed/streambed/kafka"
	"github.com/streambed/streambed/kafka/kafkatest"
)

// certificates returns the two sides' settings for TLS on loopback.
func certificates() (server, client *tls.Config) {
	s := httptest.NewTLSServer(nil)
	defer s.Close()
	return &tls.Config{Certificates: s.TLS.Certificates}, &tls.Config{RootCAs: s.Client().Transport.(*http.Transport).TLSClientConfig.RootCAs}
}

func TestLoggingIn(t *testing.T) {
	_, db := kafkatest.Start(t)
	serverTLS, clientTLS := certificates()
	addr := kafkatest.Serve(t, db, &kafka.Options{TLS: serverTLS, Users: map[string]string{"ada": "secret"}, AutoCreateTopics: true})
	for _, mechanism := range []func(user, password string) sasl.Mechanism{
		func(u, p string) sasl.Mechanism { return plain.Auth{User: u, Pass: p}.AsMechanism() },
		func(u, p string) sasl.Mechanism { return scram.Auth{User: u, Pass: p}.AsSha256Mechanism() },
		func(u, p string) sasl.Mechanism { return scram.Auth{User: u, Pass: p}.AsSha512Mechanism() },
	} {
		client := func(user, password string) *kgo.Client {
			return newClient(t, addr, kgo.DialTLSConfig(clientTLS), kgo.SASL(mechanism(user, password)), kgo.RequestRetries(0))
		}
		expect.OK(t, client("ada", "secret").ProduceSync(deadline(t), &kgo.Record{Topic: "t", Value: []byte("v")}).FirstErr())
		expect.Error(t, client("ada", "guess").Ping(deadline(t)), kerr.SaslAuthenticationFailed)
		expect.Error(t, client("bob", "secret").Ping(deadline(t)), kerr.SaslAuthenticationFailed)
	}
	expect.Equal(t, stored(t, db, "t"), "0:v 1:v 2:v")

	addr = kafkatest.Serve(t, db, &kafka.Options{Users: map[string]string{"ada": "secret"}})
	for _, greeting := range [][]kmsg.Request{
		{},
		{&kmsg.SASLHandshakeRequest{Version: 1, Mechanism: "PLAIN"}},
		{&kmsg.SASLAuthenticateRequest{SASLAuthBytes: []byte("\x00ada\x00secret")}},
		{&kmsg.SASLHandshakeRequest{Version: 1, Mechanism: "SCRAM-SHA-256"}, &kmsg.SASLAuthenticateRequest{SASLAuthBytes: []byte("n,,n=ada,r=x")}},
	} {
		w := dial(t, addr)
		for _, req := range greeting {
			ask[kmsg.Response](w, req)
		}
		_, _ = w.Write(frame(produceRequest("t", newBatch(nil, "intruder")))) // it may be closed already
		w.wantDropped()
	}
	expect.Equal(t, stored(t, db, "t"), "0:v 1:v 2:v")
}

// elsewhere is a listener that claims another address, and is closed at its first use.
type elsewhere struct{ net.Listener }

func (elsewhere) Addr() net.Addr            { return &net.TCPAddr{IP: net.IPv4zero, Port: 9092} }
func (elsewhere) Accept() (net.Conn, error) { return nil, net.ErrClosed }
func (elsewhere) Close() error              { return nil }

func TestAnOpenAddressNeedsProtection(t *testing.T) {
	_, db := kafkatest.Start(t)
	serverTLS, _ := certificates()
	mutual := serverTLS.Clone()
	users := map[string]string{"ada": "secret"}
	mutual.ClientAuth = tls.RequireAndVerifyClientCert
	for _, opts := range []*kafka.Options{
		nil, {TLS: serverTLS}, {Users: users}, {TLS: &tls.Config{}, Users: users},
		{Insecure: true, Advertise: "no port"}, {Insecure: true, MaxConnections: -1}, {Insecure: true, Users: map[string]string{"ada": ""}},
	} {
		expect.Error(t, kafka.Serve(t.Context(), db, elsewhere{}, opts), streambed.ErrInvalid)
	}
	for _, opts := range []*kafka.Options{{Insecure: true}, {TLS: serverTLS, Users: users}, {TLS: mutual}} {
		expect.Error(t, kafka.Serve(t.Context(), db, elsewhere{}, opts), net.ErrClosed)
	}
}

func TestClosingTheDatabaseEndsEveryConnection(t *testing.T) {
	_, db := kafkatest.Start(t)
	write(t, db, "t", "a=1")
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	expect.OK(t, err)
	outcome := make(chan error)
	go func() { outcome <- kafka.Serve(t.Context(), db, listener, nil) }()
	w := dial(t, listener.Addr().String())
	req := fetchRequest("t", 100, 1)
	ask[*kmsg.FetchResponse](w, req)
	req.MaxWaitMillis = 3_600_000
	w.send(req)
	expect.OK(t, db.Close())
	expect.Error(t, <-outcome, streambed.ErrClosed)
	w.wantDropped()
}

func TestVersionsAreNegotiated(t *testing.T) {
	addr, _ := kafkatest.Start(t)
	w := dial(t, addr)
	w.send(&kmsg.ApiVersionsRequest{Version: 99})
	resp := receive(w, &kmsg.ApiVersionsResponse{})
	wantCode(t, resp.ErrorCode, kerr.UnsupportedVersion)
	for _, api := range resp.ApiKeys {
		name := kmsg.NameForKey(api.ApiKey)
		if strings.Contains(name, "Share") || strings.HasPrefix(name, "Streams") || name == "Produce" && api.MinVersion != 0 {
			t.Errorf("%s is offered from version %d", name, api.MinVersion)
		}
	}
	wantCode(t, ask[*kmsg.ApiVersionsResponse](w, &kmsg.ApiVersionsRequest{Version: 3}).ErrorCode, nil)
}

func TestABadClientCostsOnlyItsConnection(t *testing.T) {
	addr, _ := kafkatest.Start(t)
	good := dial(t, addr)
	sized := func(body []byte) []byte {
		return append(binary.BigEndian.AppendUint32(nil, uint32(len(body))), body...)
	}
	cut := frame(fetchRequest("t", 100, 0))
	crowded := &kmsg.ProduceRequest{Version: 9, Topics: make([]kmsg.ProduceRequestTopic, 50_001), Acks: 1}
	for _, bad := range [][]byte{
		[]byte("GET / HTTP/1.1\r\n\r\n"), []byte("\xff\xff\xff\xff\x00\x00\x00\x03"), sized(cut[4:20]), frame(crowded),
		[]byte("\x00\x00\x00\x0a\x7f\x00\x00\x00"), frame(&kmsg.MetadataRequest{Version: 99}), // an unknown kind, and version
		frame(&kmsg.ShareGroupDescribeRequest{GroupIDs: make([]string, 20_000)}),
	} {
		w := dial(t, addr)
		_, err := w.Write(bad)
		expect.OK(t, err)
		w.wantDropped()
		expect.Equal(t, len(ask[*kmsg.MetadataResponse](good, &kmsg.MetadataRequest{}).Brokers), 1)
	}
}

func TestConnectionsAreBounded(t *testing.T) {
	_, db := kafkatest.Start(t)
	addr := kafkatest.Serve(t, db, &kafka.Options{MaxConnections: 1})
	first := dial(t, addr)
	ask[*kmsg.MetadataResponse](first, &kmsg.MetadataRequest{})
	dial(t, addr).wantDropped()
	expect.Equal(t, len(ask[*kmsg.MetadataResponse](first, &kmsg.MetadataRequest{}).Brokers), 1)
}
