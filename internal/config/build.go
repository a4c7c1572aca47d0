package config

import (
	"cmp"
	"fmt"

	"github.com/tagwire/tagwire/internal/cgroup"
	"github.com/tagwire/tagwire/internal/units"
)

// HandlerCost is what a running handler counts against the budget, beside its request:
// a goroutine whose stack has grown twice.
const HandlerCost = 16 << 10

// Setting changes one thing in a Config, or says what it would have accepted.
type Setting func(*Config) error

// Build returns the defaults, as changed by environ and then by settings. Environ
// has the form of os.Environ.
func Build(environ []string, settings ...Setting) (*Config, error) {
	memory, _ := cgroup.MemoryLimit()
	return build(memory, environ, settings...)
}

// build is Build for a process with that much memory, or with 0 for no limit.
func build(memory int, environ []string, settings ...Setting) (*Config, error) {
	cfg := Default()
	cfg.MemoryBudget, cfg.UnexpectedPerPeer, cfg.UnexpectedTotal, cfg.HandlerLimit = 0, 0, 0, 0 // until they are known not to be set
	budget := Default().MemoryBudget
	if memory > 0 {
		// The garbage collector can double it, and the program needs the rest.
		budget = max(min(budget, memory/4), MinBudget)
		cfg.MaxMessage = min(cfg.MaxMessage, memory/2)
	}
	if err := cfg.readEnvironment(environ); err != nil {
		return nil, err
	}
	for _, set := range settings {
		if err := set(&cfg); err != nil {
			return nil, err
		}
	}
	if err := cfg.settleBudgets(budget); err != nil {
		return nil, err
	}
	return &cfg, nil
}

// times multiplies, up to maxBudget.
func times(a, b int) int {
	if b > maxBudget/a {
		return maxBudget
	}
	return a * b
}

// settleBudgets lets the default of each budget give way to the settings of the others.
func (c *Config) settleBudgets(defaultBudget int) error {
	unexpected := cmp.Or(c.UnexpectedTotal, c.UnexpectedPerPeer)
	if c.MemoryBudget == 0 {
		c.MemoryBudget = max(defaultBudget, times(2, unexpected), times(16*HandlerCost, c.HandlerLimit))
	}
	c.HandlerLimit = cmp.Or(c.HandlerLimit, Default().HandlerLimit)
	if c.UnexpectedTotal == 0 {
		c.UnexpectedTotal = max(c.MemoryBudget/2, c.UnexpectedPerPeer)
	}
	if c.UnexpectedPerPeer == 0 {
		c.UnexpectedPerPeer = min(Default().UnexpectedPerPeer, c.UnexpectedTotal)
	}
	if c.UnexpectedPerPeer > c.UnexpectedTotal {
		return fmt.Errorf("WithTotalUnexpectedLimit (TAGWIRE_TOTAL_UNEXPECTED_LIMIT): got %s, want at least the %s of WithUnexpectedLimit (TAGWIRE_UNEXPECTED_LIMIT)",
			units.FormatSize(c.UnexpectedTotal), units.FormatSize(c.UnexpectedPerPeer))
	}
	if c.UnexpectedTotal > c.MemoryBudget/2 && c.MemoryBudget < maxBudget {
		return fmt.Errorf("WithMemoryBudget (TAGWIRE_MEMORY_BUDGET): got %s, want at least twice the %s for unexpected messages",
			units.FormatSize(c.MemoryBudget), units.FormatSize(c.UnexpectedTotal))
	}
	return nil
}
