package broker

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/base64"
	"fmt"
	"regexp"
	"strings"

	"github.com/xdg-go/scram"
)

const scramIterations = 4096 // the least that Kafka's clients accept

// The client's two messages of RFC 5802, without channel binding, which Kafka lacks.
var (
	scramFirst = regexp.MustCompile(`^([ny],(?:a=([^,]+))?,)(n=([^,]+),r=([^,]+)(?:,.*)?)$`)
	scramFinal = regexp.MustCompile(`^(c=([^,]+),r=([^,]+)(?:,.*)?),p=([^,]+)$`)
	scramName  = strings.NewReplacer("=2C", ",", "=3D", "=")
)

// scramKeys are the users' keys under one hash.
type scramKeys struct {
	hash   scram.HashGeneratorFcn
	secret string // from which the salts come
	users  map[string]scram.StoredCredentials
}

func newSCRAMKeys(hash scram.HashGeneratorFcn, users map[string]string) (*scramKeys, error) {
	k := &scramKeys{hash: hash, secret: rand.Text(), users: map[string]scram.StoredCredentials{}}
	for name, password := range users {
		client, err := hash.NewClientUnprepped(name, password, "") // Kafka does not normalise either
		if err == nil {
			k.users[name], err = client.GetStoredCredentialsWithError(k.factors(name))
		}
		if err != nil {
			return nil, err
		}
	}
	return k, nil
}

// factors has a salt for an unknown user too. That login then fails at the same step as one
// with a wrong password, and so does not show which names exist.
func (k *scramKeys) factors(name string) scram.KeyFactors {
	salt := sha256.Sum256([]byte(k.secret + name))
	return scram.KeyFactors{Salt: string(salt[:]), Iters: scramIterations}
}

func (k *scramKeys) sign(key []byte, text string) []byte {
	mac := hmac.New(k.hash, key)
	mac.Write([]byte(text))
	return mac.Sum(nil)
}

// A challenge is the server's side of one exchange. Package scram has one too, but it
// refuses librdkafka before 2.6.1, which sends its own part of the nonce twice.
type challenge struct {
	*scramKeys
	header, user       string
	clientNonce, nonce string
	transcript         string // so far; both sides sign it
}

// challenge answers the client's first message.
func (k *scramKeys) challenge(message string) (_ *challenge, answer string, _ error) {
	parts := scramFirst.FindStringSubmatch(message)
	if parts == nil {
		return nil, "", errLogin
	}
	header := parts[1]
	actAs := parts[2]
	bare := parts[3]
	user := parts[4]
	nonce := parts[5]
	if actAs != "" && actAs != user {
		return nil, "", errLogin
	}
	c := &challenge{scramKeys: k, header: header, user: scramName.Replace(user), clientNonce: nonce, nonce: nonce + rand.Text()}
	answer = fmt.Sprintf("r=%s,s=%s,i=%d", c.nonce, base64.StdEncoding.EncodeToString([]byte(k.factors(c.user).Salt)), scramIterations)
	c.transcript = bare + "," + answer
	return c, answer, nil
}

// verify checks the client's proof, and answers with the server's.
func (c *challenge) verify(message string) (answer string, _ error) {
	parts := scramFinal.FindStringSubmatch(message)
	if parts == nil {
		return "", errLogin
	}
	transcript := c.transcript + "," + parts[1]
	header := parts[2]
	nonce := parts[3]
	key, err := base64.StdEncoding.DecodeString(parts[4])
	digest := c.hash()
	if err != nil || len(key) != digest.Size() || header != base64.StdEncoding.EncodeToString([]byte(c.header)) ||
		nonce != c.nonce && nonce != c.clientNonce+c.nonce {
		return "", errLogin
	}
	stored := c.users[c.user] // an unknown user's is empty, which no digest equals
	subtle.XORBytes(key, key, c.sign(stored.StoredKey, transcript))
	digest.Write(key)
	if !hmac.Equal(digest.Sum(nil), stored.StoredKey) {
		return "", errLogin
	}
	return "v=" + base64.StdEncoding.EncodeToString(c.sign(stored.ServerKey, transcript)), nil
}
