package config

import (
	"fmt"
	"log/slog"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// serviceLink matches what Kubernetes puts in a pod's environment for a service
// whose name starts with ours. No operator wrote it, so it is no mistake.
var serviceLink = regexp.MustCompile(`_(SERVICE_HOST|SERVICE_PORT(_\w+)?|PORT(_\d+_\w+)?)$`)

// readEnvironment applies each TAGWIRE_ variable that is not blank.
func (c *Config) readEnvironment(environ []string) error {
	known := Variables()
	seen := make(map[string]string)
	for _, entry := range environ {
		written, text, _ := strings.Cut(entry, "=")
		name, text := strings.ToUpper(strings.TrimSpace(written)), strings.TrimSpace(text)
		if !strings.HasPrefix(name, "TAGWIRE_") || text == "" || serviceLink.MatchString(name) {
			continue
		}
		i := slices.IndexFunc(known, func(v Variable) bool { return v.Name == name })
		if i < 0 {
			return unknownVariable(written, known)
		}
		if other, ok := seen[name]; ok {
			return fmt.Errorf("%s and %s are the same variable: want only one of them", other, written)
		}
		seen[name] = written
		if err := known[i].set(c, text); err != nil {
			return fmt.Errorf("%s: %w", written, err)
		}
	}
	return nil
}

func unknownVariable(name string, known []Variable) error {
	names := make([]string, len(known))
	for i, v := range known {
		names[i] = v.Name
	}
	return fmt.Errorf("unknown environment variable %.64q: want one of %s", name, strings.Join(names, ", "))
}

func parseList(text string) ([]string, error) {
	names := strings.FieldsFunc(text, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
	if len(names) == 0 {
		return nil, fmt.Errorf("got %.64q, want names separated by commas", text)
	}
	return names, nil
}

func parseCount(text string) (int, error) {
	n, err := strconv.Atoi(text)
	if err != nil {
		return 0, fmt.Errorf("got %.64q, want a small whole number", text)
	}
	return n, nil
}

func parseSwitch(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "on", "true", "yes", "y", "1":
		return true, nil
	case "off", "false", "no", "n", "0":
		return false, nil
	}
	return false, fmt.Errorf("got %.64q, want on or off", text)
}

func parseLogger(text string) (*slog.Logger, error) {
	var level slog.Level
	if strings.EqualFold(text, "warning") {
		level = slog.LevelWarn
	} else if level.UnmarshalText([]byte(text)) != nil {
		return nil, fmt.Errorf("got %.64q, want debug, info, warn, error or off", text)
	}
	return slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: level})), nil
}
