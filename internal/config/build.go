package config

import (
	"fmt"

	"github.com/tagwire/tagwire/internal/units"
)

// Setting changes one thing in a Config, or says what it would have accepted.
type Setting func(*Config) error

// Build returns the defaults, as changed by environ and then by settings. Environ
// has the form of os.Environ.
func Build(environ []string, settings ...Setting) (*Config, error) {
	cfg := Default()
	cfg.UnexpectedPerPeer, cfg.UnexpectedTotal = 0, 0 // until they are known not to be set
	if err := cfg.readEnvironment(environ); err != nil {
		return nil, err
	}
	for _, set := range settings {
		if err := set(&cfg); err != nil {
			return nil, err
		}
	}
	if err := cfg.settleBudgets(); err != nil {
		return nil, err
	}
	return &cfg, nil
}

// settleBudgets lets the default of one budget give way to the setting of the other.
func (c *Config) settleBudgets() error {
	defaults := Default()
	if c.UnexpectedTotal == 0 {
		c.UnexpectedTotal = max(defaults.UnexpectedTotal, c.UnexpectedPerPeer)
	}
	if c.UnexpectedPerPeer == 0 {
		c.UnexpectedPerPeer = min(defaults.UnexpectedPerPeer, c.UnexpectedTotal)
	}
	if c.UnexpectedPerPeer > c.UnexpectedTotal {
		return fmt.Errorf("WithTotalUnexpectedLimit (TAGWIRE_TOTAL_UNEXPECTED_LIMIT): got %s, want at least the %s of WithUnexpectedLimit (TAGWIRE_UNEXPECTED_LIMIT)",
			units.FormatSize(c.UnexpectedTotal), units.FormatSize(c.UnexpectedPerPeer))
	}
	return nil
}
