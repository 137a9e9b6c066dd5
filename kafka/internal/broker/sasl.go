package broker

import (
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/xdg-go/scram"

	"github.com/streambed/streambed/internal/errs"
)

const (
	plain           = "PLAIN"
	scramIterations = 4096 // the least that Kafka's clients accept
)

var (
	mechanisms = []string{plain, "SCRAM-SHA-256", "SCRAM-SHA-512"}
	hashes     = map[string]scram.HashGeneratorFcn{mechanisms[1]: scram.SHA256, mechanisms[2]: scram.SHA512}

	errLogin = errors.New("the user's name or password is wrong")
)

// accounts are the users who may log in.
type accounts struct {
	digests map[string][sha256.Size]byte // of the passwords, so that all compare in the same time
	scram   map[string]*scram.Server     // by mechanism
}

func newAccounts(users map[string]string) (*accounts, error) {
	if len(users) == 0 {
		return nil, nil
	}
	a := &accounts{digests: map[string][sha256.Size]byte{}, scram: map[string]*scram.Server{}}
	for name, password := range users {
		if name == "" || password == "" || strings.ContainsRune(name+password, 0) {
			return nil, errs.New(errs.Invalid, "user %q needs a name and a password, neither with a zero byte", name)
		}
		a.digests[name] = sha256.Sum256([]byte(password))
	}
	for mechanism, hash := range hashes {
		server, err := newSCRAM(hash, users)
		if err != nil {
			return nil, errs.New(errs.Invalid, "%s: %w", mechanism, err)
		}
		a.scram[mechanism] = server
	}
	return a, nil
}

func newSCRAM(hash scram.HashGeneratorFcn, users map[string]string) (*scram.Server, error) {
	secret := rand.Text()
	factors := func(name string) scram.KeyFactors {
		salt := sha256.Sum256([]byte(secret + name))
		return scram.KeyFactors{Salt: string(salt[:]), Iters: scramIterations}
	}
	stored := map[string]scram.StoredCredentials{}
	for name, password := range users {
		client, err := hash.NewClientUnprepped(name, password, "") // Kafka does not normalise either
		if err == nil {
			stored[name], err = client.GetStoredCredentialsWithError(factors(name))
		}
		if err != nil {
			return nil, err
		}
	}
	return hash.NewServer(func(name string) (scram.StoredCredentials, error) {
		if credentials, ok := stored[name]; ok {
			return credentials, nil
		}
		// A stranger fails where a wrong password would, and learns no names.
		return scram.StoredCredentials{KeyFactors: factors(name), StoredKey: make([]byte, hash().Size())}, nil
	})
}

// A login is how far a connection has come in SASL.
type login struct {
	mechanism string
	scram     *scram.ServerConversation
	done      bool
}

func (c *conn) loggedIn() bool { return c.accounts == nil || c.login.done }

func (c *call) saslHandshake(req *kmsg.SASLHandshakeRequest, resp *kmsg.SASLHandshakeResponse) {
	if c.accounts != nil {
		resp.SupportedMechanisms = mechanisms
	}
	switch {
	case !slices.Contains(resp.SupportedMechanisms, req.Mechanism):
		c.thenDrop = refuse(kerr.UnsupportedSaslMechanism, fmt.Errorf("the SASL mechanism %.40q is not offered", req.Mechanism))
	case req.Version == 0: // librdkafka wants to see it offered
		c.thenDrop = refuse(kerr.UnsupportedVersion, errors.New("SASL is served only inside requests, as since Kafka 1.0"))
	case c.login.mechanism != "":
		c.thenDrop = refuse(kerr.IllegalSaslState, errors.New("it began SASL a second time"))
	default:
		c.login.mechanism = req.Mechanism
	}
	resp.ErrorCode = code(c.thenDrop, nil)
}

func (c *call) saslAuthenticate(req *kmsg.SASLAuthenticateRequest, resp *kmsg.SASLAuthenticateResponse) {
	if c.login.mechanism == "" || c.login.done {
		c.thenDrop = refuse(kerr.IllegalSaslState, errors.New("no SASL exchange is under way"))
	} else if answer, err := c.login.step(c.accounts, string(req.SASLAuthBytes)); err != nil {
		c.thenDrop = refuse(kerr.SaslAuthenticationFailed, errLogin)
	} else {
		resp.SASLAuthBytes = []byte(answer)
	}
	resp.ErrorCode, resp.ErrorMessage = explain(c.thenDrop, nil)
}

func (l *login) step(a *accounts, message string) (answer string, err error) {
	if l.mechanism != plain {
		if l.scram == nil {
			l.scram = a.scram[l.mechanism].NewConversation()
		}
		answer, err = l.scram.Step(message)
		l.done = err == nil && l.scram.Valid()
		return answer, err
	}
	actAs, rest, _ := strings.Cut(message, "\x00")
	name, password, _ := strings.Cut(rest, "\x00")
	given := sha256.Sum256([]byte(password))
	want, known := a.digests[name]
	if l.done = subtle.ConstantTimeCompare(given[:], want[:]) == 1 && known && (actAs == "" || actAs == name); !l.done {
		return "", errLogin
	}
	return "", nil
}
