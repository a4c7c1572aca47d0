package config

import (
	"strconv"

	"github.com/tagwire/tagwire/internal/units"
	"github.com/tagwire/tagwire/proto"
)

// Variable is an environment variable that sets the default of an option.
type Variable struct {
	Name    string // in upper case
	Option  string // the option that overrides it
	Default string // as it could be written in the environment
	Help    string // one line

	set func(c *Config, text string) error
}

// Variables lists every environment variable that a worker reads.
func Variables() []Variable {
	d := Default()
	return []Variable{
		{"TAGWIRE_TRANSPORTS", "WithTransports", "auto", "transports to use, in order of preference",
			parsed(parseList, (*Config).SetTransports)},
		{"TAGWIRE_DEVICES", "WithDevices", "auto", "network interfaces and RDMA devices to use",
			parsed(parseList, (*Config).SetDevices)},
		{"TAGWIRE_TRAFFIC_CLASS", "WithTrafficClass", "auto", "DSCP and ECN byte of RDMA traffic",
			parsed(parseCode, (*Config).SetTrafficClass)},
		{"TAGWIRE_SERVICE_LEVEL", "WithServiceLevel", "0", "service level, or priority, of RDMA traffic",
			parsed(parseCode, (*Config).SetServiceLevel)},
		{"TAGWIRE_PARTITION_KEY", "WithPartitionKey", "auto", "InfiniBand partition to use",
			parsed(parseCode, (*Config).SetPartitionKey)},
		{"TAGWIRE_LANES", "WithLanes", "auto", "lanes for each endpoint",
			parsed(parseCount, (*Config).SetLanes)},
		{"TAGWIRE_CQS", "WithCQs", strconv.Itoa(d.CQs), "completion queues that endpoints share",
			parsed(parseCount, (*Config).SetCQs)},
		{"TAGWIRE_DEDICATED_PROGRESS", "WithDedicatedProgress", "off", "a thread for every worker, endpoint and lane",
			parsed(parseSwitch, func(c *Config, on bool) error { c.Dedicated = on; return nil })},
		{"TAGWIRE_BUSY_POLL", "WithBusyPoll", "off", "spend a core on polling, and never sleep",
			parsed(parseSwitch, func(c *Config, on bool) error { c.BusyPoll = on; return nil })},
		{"TAGWIRE_PEER_TIMEOUT", "WithPeerTimeout", d.PeerTimeout.String(), "silence after which a peer is lost",
			parsed(units.ParseDuration, (*Config).SetPeerTimeout)},
		{"TAGWIRE_CLOSE_TIMEOUT", "WithCloseTimeout", d.CloseTimeout.String(), "how long Close waits for pending sends",
			parsed(units.ParseDuration, (*Config).SetCloseTimeout)},
		{"TAGWIRE_FAILOVER", "WithFailover", "off", "how long a broken connection may take to resume",
			orOff(parsed(units.ParseDuration, (*Config).SetFailover))},
		{"TAGWIRE_MEMORY_BUDGET", "WithMemoryBudget", "auto", "memory for all that the worker holds for its peers",
			parsed(units.ParseSize, (*Config).SetMemoryBudget)},
		{"TAGWIRE_UNEXPECTED_LIMIT", "WithUnexpectedLimit", units.FormatSize(d.UnexpectedPerPeer), "memory for one peer's unmatched messages",
			parsed(units.ParseSize, (*Config).SetUnexpectedPerPeer)},
		{"TAGWIRE_TOTAL_UNEXPECTED_LIMIT", "WithTotalUnexpectedLimit", "auto", "memory for all peers' unmatched messages",
			parsed(units.ParseSize, (*Config).SetUnexpectedTotal)},
		{"TAGWIRE_MAX_MESSAGE", "WithMaxMessage", "auto", "largest buffer that the library allocates",
			parsed(units.ParseSize, (*Config).SetMaxMessage)},
		{"TAGWIRE_HANDLER_LIMIT", "WithHandlerLimit", strconv.Itoa(d.HandlerLimit), "handlers that run at once for one peer",
			parsed(parseCount, (*Config).SetHandlerLimit)},
		{"TAGWIRE_SCHEME", "WithScheme", d.Scheme.String(), "scheme to use wherever it can carry the message",
			orOff(parsed(proto.ParseScheme, (*Config).SetScheme))},
		{"TAGWIRE_RENDEZVOUS_THRESHOLD", "WithRendezvousThreshold", "auto", "size from which a message waits for its receive",
			parsed(units.ParseSize, (*Config).SetThreshold)},
		{"TAGWIRE_FORCED_FLUSH", "WithForcedFlush", "off", "end every put with a flush",
			parsed(parseSwitch, func(c *Config, on bool) error { c.ForceFlush = on; return nil })},
		{"TAGWIRE_LOG_LEVEL", "WithLogger", "off", "log to standard error: debug, info, warn or error",
			orOff(parsed(parseLogger, (*Config).SetLogger))},
	}
}

// parsed joins a parser to a setter.
func parsed[T any](parse func(string) (T, error), set func(*Config, T) error) func(*Config, string) error {
	return func(c *Config, text string) error {
		value, err := parse(text)
		if err != nil {
			return err
		}
		return set(c, value)
	}
}

// orOff lets any word for off stand for a default that does nothing.
func orOff(set func(*Config, string) error) func(*Config, string) error {
	return func(c *Config, text string) error {
		if IsOff(text) {
			return nil
		}
		return set(c, text)
	}
}
