//go:build deps

// Package deps keeps go.mod complete while packages that import these land.
package deps

import (
	_ "github.com/asynkron/protoactor-go/actor"
	_ "github.com/ebitengine/purego"
	_ "github.com/stretchr/testify/require"
	_ "go.opentelemetry.io/otel/sdk/metric"
	_ "go.uber.org/goleak"
	_ "golang.org/x/net/nettest"
	_ "golang.org/x/sync/errgroup"
	_ "golang.org/x/sys/unix"
	_ "pgregory.net/rapid"
)
