// Package secure makes the TLS 1.3 connections between ranks.
//
// There is no certificate authority. Each side has a throwaway key, and a handshake shows only that the far end holds
// some key. Before it trusts a connection, the caller checks [Conn.Peer] against a pin that it had from the launcher,
// or has the far end prove a shared secret.
package secure

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
)

// A Pin is the fingerprint of a public key.
type Pin [sha256.Size]byte

// An Identity is a key that never leaves its process.
type Identity struct {
	Pin           Pin
	full, briefly *tls.Config
}

// NewIdentity makes a key.
func NewIdentity() (*Identity, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := new(x509.Certificate)
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	full := &tls.Config{
		Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: key}},
		MinVersion:   tls.VersionTLS13,
		ClientAuth:   tls.RequireAnyClientCert,
		// This skips the chain, not the signature: see the package's comment.
		InsecureSkipVerify: true, //nolint:gosec // Pins and proofs take its place.
		// Nothing follows the handshake unasked, so a connection can go on in clear.
		SessionTicketsDisabled:      true,
		DynamicRecordSizingDisabled: true,
	}
	briefly := full.Clone()
	briefly.CurvePreferences = []tls.CurveID{tls.CurveP256}
	return &Identity{sha256.Sum256(certificate), full, briefly}, nil
}

// A Protocol names what a listener serves. The callee says it first, in clear, so that a caller who has reached
// something else can tell its user what.
type Protocol struct {
	Name    string
	Version int
}

// bannerSize is what every version waits for before it judges a banner.
const bannerSize = 48

func (p Protocol) banner() []byte {
	banner := make([]byte, bannerSize)
	copy(banner, fmt.Sprintf("yonder %s %d\n", p.Name, p.Version))
	return banner
}

// Expect reads the callee's banner.
func (p Protocol) Expect(conn io.Reader) error {
	got := make([]byte, bannerSize)
	for n := 0; n < bannerSize; {
		more, err := conn.Read(got[n:])
		if n += more; !bytes.HasPrefix(p.banner(), got[:n]) {
			line, _, _ := strings.Cut(string(got[:n]), "\n")
			if version, err := strconv.Atoi(strings.TrimPrefix(line, "yonder "+p.Name+" ")); err == nil {
				return p.Mismatch(version)
			}
			return fmt.Errorf("%w: it says %q", ErrOtherService, line)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Mismatch is the error for a peer of another version.
func (p Protocol) Mismatch(version int) error {
	return fmt.Errorf("it speaks version %d of the %s protocol, and this rank version %d: %w", version, p.Name, p.Version, ErrOtherVersion)
}

// What Expect may find.
var (
	ErrOtherService = errors.New("another service has that port")
	ErrOtherVersion = errors.New("build every rank with the same yonder")
)

// A Conn is a connection whose handshake is done.
type Conn struct {
	*tls.Conn
	pipe   pipe
	unread bool // TLS may hold text that Open has not returned
}

// Call makes the caller's handshake, after Expect. One that is only to authenticate takes the cheapest key exchange.
func (id *Identity) Call(conn net.Conn, onlyAuthenticate bool) (*Conn, error) {
	config := id.full
	if onlyAuthenticate {
		config = id.briefly
	}
	c := &Conn{pipe: pipe{Conn: conn}}
	c.Conn = tls.Client(&c.pipe, config)
	err := c.Handshake() //nolint:noctx // The connection's deadline bounds it.
	return c, err
}

// Answer sends the banner and makes the callee's handshake.
func (id *Identity) Answer(conn net.Conn, p Protocol) (*Conn, error) {
	if _, err := conn.Write(p.banner()); err != nil {
		return nil, err
	}
	c := &Conn{pipe: pipe{Conn: conn}}
	c.Conn = tls.Server(&c.pipe, id.full)
	err := c.Handshake() //nolint:noctx // The connection's deadline bounds it.
	return c, err
}

// Close sends no alert, which could block or fail. The protocols on top have endings of their own.
func (c *Conn) Close() error { return c.pipe.Close() }

// Peer is the pin of the key that the far end has proved to hold.
func (c *Conn) Peer() Pin { return sha256.Sum256(c.ConnectionState().PeerCertificates[0].Raw) }

// Proof shows that a side knows a secret. It is worth nothing on another connection, so it can be neither replayed nor
// relayed. But its reader can test guesses at the secret, so the caller sends its own first.
func (c *Conn) Proof(secret []byte, side string) ([]byte, error) {
	state := c.ConnectionState()
	material, err := state.ExportKeyingMaterial("EXPERIMENTAL yonder proof", []byte(side), sha256.Size)
	mac := hmac.New(sha256.New, secret)
	mac.Write(material)
	return mac.Sum(nil), err
}
