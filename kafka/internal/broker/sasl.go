package broker

import (
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/xdg-go/scram"

	"github.com/streambed/streambed/internal/ground/errs"
)

const plain = "PLAIN"

var (
	mechanisms = []string{plain, "SCRAM-SHA-256", "SCRAM-SHA-512"}
	hashes     = map[string]scram.HashGeneratorFcn{mechanisms[1]: scram.SHA256, mechanisms[2]: scram.SHA512}

	errLogin = errors.New("the user's name or password is wrong")
)

// accounts are the users who may log in.
type accounts struct {
	digests map[string][sha256.Size]byte // of the passwords, so that all compare in the same time
	scram   map[string]*scramKeys        // by mechanism
}

func newAccounts(users map[string]string) (*accounts, error) {
	if len(users) == 0 {
		return nil, nil
	}
	a := &accounts{digests: map[string][sha256.Size]byte{}, scram: map[string]*scramKeys{}}
	for name, password := range users {
		if name == "" || password == "" || strings.ContainsRune(name+password, 0) {
			return nil, errs.New(errs.Invalid, "user %q needs a name and a password, neither with a zero byte", name)
		}
		a.digests[name] = sha256.Sum256([]byte(password))
	}
	for mechanism, hash := range hashes {
		keys, err := newSCRAMKeys(hash, users)
		if err != nil {
			return nil, errs.New(errs.Invalid, "%s: %w", mechanism, err)
		}
		a.scram[mechanism] = keys
	}
	return a, nil
}

// A login is how far a connection has come in SASL.
type login struct {
	mechanism string
	challenge *challenge
	done      bool
}

func (c *conn) loggedIn() bool { return c.accounts == nil || c.login.done }

func (c *call) saslHandshake(req *kmsg.SASLHandshakeRequest, resp *kmsg.SASLHandshakeResponse) {
	if c.accounts != nil {
		resp.SupportedMechanisms = mechanisms
	}
	switch {
	case !slices.Contains(resp.SupportedMechanisms, req.Mechanism):
		c.closeReason = refuse(kerr.UnsupportedSaslMechanism, fmt.Errorf("the SASL mechanism %.40q is not offered", req.Mechanism))
	case req.Version == 0: // librdkafka wants to see it offered
		c.closeReason = refuse(kerr.UnsupportedVersion, errors.New("SASL is served only inside requests, as since Kafka 1.0"))
	case c.login.mechanism != "":
		c.closeReason = refuse(kerr.IllegalSaslState, errors.New("it began SASL a second time"))
	default:
		c.login.mechanism = req.Mechanism
	}
	resp.ErrorCode = code(c.closeReason, nil)
}

func (c *call) saslAuthenticate(req *kmsg.SASLAuthenticateRequest, resp *kmsg.SASLAuthenticateResponse) {
	if c.login.mechanism == "" || c.login.done {
		c.closeReason = refuse(kerr.IllegalSaslState, errors.New("no SASL exchange is under way"))
	} else if answer, err := c.login.step(c.accounts, string(req.SASLAuthBytes)); err != nil {
		c.closeReason = refuse(kerr.SaslAuthenticationFailed, errLogin)
	} else {
		resp.SASLAuthBytes = []byte(answer)
	}
	resp.ErrorCode, resp.ErrorMessage = codeAndMessage(c.closeReason, nil)
}

func (l *login) step(a *accounts, message string) (answer string, err error) {
	switch {
	case l.challenge != nil:
		answer, err = l.challenge.verify(message)
		l.done = err == nil
		return answer, err
	case l.mechanism != plain:
		l.challenge, answer, err = a.scram[l.mechanism].challenge(message)
		return answer, err
	}
	actAs, rest, _ := strings.Cut(message, "\x00")
	name, password, _ := strings.Cut(rest, "\x00")
	given := sha256.Sum256([]byte(password))
	want, known := a.digests[name]
	l.done = subtle.ConstantTimeCompare(given[:], want[:]) == 1 && known && (actAs == "" || actAs == name)
	if !l.done {
		return "", errLogin
	}
	return "", nil
}
