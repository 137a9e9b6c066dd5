package broker

import (
	"crypto/pbkdf2"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/base64"
	"strings"
	"testing"

	"github.com/streambed/streambed/internal/ground/expect"
)

func TestSCRAMExchanges(t *testing.T) {
	accounts, err := newAccounts(map[string]string{"ada": "secret", "a,b=c": "secret"})
	expect.OK(t, err)
	keys := accounts.scram["SCRAM-SHA-256"]
	encode := base64.StdEncoding.EncodeToString
	// In final, NONCE stands for the one in the server's answer. The client signs whatever it sends.
	for _, c := range []struct {
		name, header, user, password, final string
		admitted                            bool
	}{
		{"by the book", "n,,", "ada", "secret", "c=biws,r=NONCE", true},
		{"librdkafka before 2.6.1", "n,,", "ada", "secret", "c=biws,r=mineNONCE", true},
		{"an escaped name", "n,,", "a=2Cb=3Dc", "secret", "c=biws,r=NONCE", true},
		{"an extension", "y,,", "ada", "secret", "c=eSws,r=NONCE,x=1", true},
		{"acting as itself", "n,a=ada,", "ada", "secret", "c=bixhPWFkYSw=,r=NONCE", true},
		{"acting as another", "n,a=bob,", "ada", "secret", "c=bixhPWJvYiw=,r=NONCE", false},
		{"a wrong password", "n,,", "ada", "guess", "c=biws,r=mineNONCE", false},
		{"a stranger", "n,,", "bob", "secret", "c=biws,r=NONCE", false},
		{"only its own nonce", "n,,", "ada", "secret", "c=biws,r=mine", false},
		{"another prefix", "n,,", "ada", "secret", "c=biws,r=otherNONCE", false},
		{"a changed header", "n,,", "ada", "secret", "c=eSws,r=NONCE", false},
		{"channel binding", "p=tls-unique,,", "ada", "secret", "c=biws,r=NONCE", false},
	} {
		t.Run(c.name, func(t *testing.T) {
			l := login{mechanism: "SCRAM-SHA-256"}
			first := "n=" + c.user + ",r=mine"
			answer, err := l.step(accounts, c.header+first)
			if err != nil && !c.admitted {
				return
			}
			expect.OK(t, err)
			fields := strings.Split(answer, ",")
			salt, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(fields[1], "s="))
			expect.OK(t, err)
			salted, err := pbkdf2.Key(sha256.New, c.password, salt, scramIterations, sha256.Size)
			expect.OK(t, err)
			final := strings.Replace(c.final, "NONCE", strings.TrimPrefix(fields[0], "r="), 1)
			transcript := first + "," + answer + "," + final
			proof := keys.sign(salted, "Client Key")
			stored := sha256.Sum256(proof)
			subtle.XORBytes(proof, proof, keys.sign(stored[:], transcript))

			if l.done {
				t.Fatal("it is logged in before its proof")
			}
			for _, bad := range []string{"", final, final + ",p=!", final + ",p=" + encode(proof[1:]), final + ",p=" + encode(append(proof, 0))} {
				if _, err := l.challenge.verify(bad); err == nil {
					t.Errorf("%q was accepted", bad)
				}
			}
			answer, err = l.step(accounts, final+",p="+encode(proof))
			signed := answer == "v="+encode(keys.sign(keys.sign(salted, "Server Key"), transcript))
			if l.done != c.admitted || signed != c.admitted || (err == nil) != c.admitted {
				t.Errorf("logged in: %v, with %q and %v", l.done, answer, err)
			}
		})
	}
}
