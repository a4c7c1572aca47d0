package connect

import (
	"crypto/tls"
	"errors"
	"fmt"
	"strings"

	"github.com/tagwire/tagwire/internal/tcp"
)

// strictTLS returns a copy of the user's settings that insists on TLS 1.3.
func strictTLS(user *tls.Config) *tls.Config {
	if user == nil {
		return nil
	}
	cfg := user.Clone()
	cfg.MinVersion = max(cfg.MinVersion, tls.VersionTLS13)
	cfg.DynamicRecordSizingDisabled = true // small first records suit browsers, not bulk data
	return cfg
}

// clientTLS returns the settings for every lane of a session dialled at a.
func clientTLS(cfg *tls.Config, a address) *tls.Config {
	if cfg == nil || cfg.ServerName != "" {
		return cfg
	}
	cfg = cfg.Clone()
	cfg.ServerName, _, _ = strings.Cut(a.host, "%") // a zone is no part of a name
	if a.isUnix() {
		cfg.ServerName = "localhost"
	}
	return cfg
}

func canServeTLS(cfg *tls.Config) bool {
	return len(cfg.Certificates) > 0 || cfg.GetCertificate != nil || cfg.GetConfigForClient != nil
}

// secure runs the TLS handshake, unless cfg is nil.
func (ch *channel) secure(cfg *tls.Config) error {
	if cfg == nil {
		return nil
	}
	if under := tcp.NewTLSSocket(ch.socket); ch.dialler {
		ch.tls = tls.Client(under, cfg)
	} else {
		ch.tls = tls.Server(under, cfg)
	}
	err := ch.shakeHands()
	if record, ok := errors.AsType[tls.RecordHeaderError](err); ok && record.Conn != nil {
		ch.tls = nil // the peer's first bytes were not TLS, so it can be answered in clear
		if first := string(record.RecordHeader[:]); !strings.HasPrefix(magic, first) {
			return stranger(first)
		}
		if ch.dialler {
			return errors.New("the dialler uses TLS and the listener does not: give both sides WithTLS, or neither")
		}
		return errors.New("the listener uses TLS and the dialler does not: give both sides WithTLS, or neither")
	}
	if err != nil {
		return fmt.Errorf("TLS handshake: %w", ch.explain(err))
	}
	// GetConfigForClient can return settings that strictTLS never saw.
	if v := ch.tls.ConnectionState().Version; v < tls.VersionTLS13 {
		return fmt.Errorf("the peer uses %s: want TLS 1.3", tls.VersionName(v))
	}
	return nil
}

// shakeHands runs the user's callbacks. A peer that makes one panic, by having no
// certificate for instance, takes nothing else down.
func (ch *channel) shakeHands() (err error) {
	defer func() {
		if r := recover(); r != nil {
			ch.close() // a denial would start the handshake again
			err = fmt.Errorf("a function of the TLS settings panicked: %v", r)
		}
	}()
	return ch.tls.HandshakeContext(ch.ctx)
}

// binding returns bytes unique to this TLS connection, or nil without TLS. A
// proof that covers them is useless on any other connection.
func (ch *channel) binding() ([]byte, error) {
	if ch.tls == nil {
		return nil, nil
	}
	state := ch.tls.ConnectionState()
	return state.ExportKeyingMaterial("EXPORTER-tagwire-join", nil, len(digest{}))
}
