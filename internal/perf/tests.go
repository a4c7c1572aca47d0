package perf

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tagwire/tagwire"
)

// CellTest names the test that measures a Spec's [Cell].
const CellTest = "cell"

// Test is one kind of measurement.
type Test struct {
	Name  string
	About string
	// Sizes are the message sizes to run when the user names none.
	Sizes []int
	// OnRequest keeps the test out of a default run.
	OnRequest bool
	// Pairs, if not zero, is how many pairs of processes run the test at once.
	Pairs int
	// Ranks, if not zero, is how many processes form its group by default.
	Ranks int

	// Defaults for the Spec's fields. Zero means that the test has no such thing.
	window, peers, bulk int
	// maxSize lowers MaxSize for a test that holds many buffers.
	maxSize int
	// element, if not zero, is what a size is rounded up to a multiple of.
	element int
	// fixed says that the test can move only its one default size.
	fixed bool
	// maxWindow, if not zero, shrinks a larger window.
	maxWindow int
	// windowBytes replaces maxWindowBytes.
	windowBytes int
	// onGPU says that both sides need one.
	onGPU bool
	// option is given to both workers.
	option tagwire.Option

	// prepare runs on both sides, before the passes.
	prepare func(*session) error
	// drive is the client's half of a pass, and answer is the server's.
	drive  func(*session, *Meter) error
	answer func(*session) error
	// collective takes the place of those three in a test that has ranks.
	collective *collective
}

// Tests lists every kind of measurement, in the order of a report.
var Tests = []Test{
	{
		Name: "latency", About: "ping-pong with blocking Send and Recv",
		Sizes:   []int{8, 1 << 10, 64 << 10},
		prepare: prepareBlocking, drive: drivePing, answer: answerPing,
	},
	{
		Name: "inbox", About: "ping-pong, receiving from an Inbox channel",
		Sizes:   []int{8},
		prepare: prepareInbox, drive: drivePing, answer: answerPing,
	},
	{
		Name: "select", About: "ping-pong, receiving with select on Done",
		Sizes:   []int{8},
		prepare: prepareSelect, drive: drivePing, answer: answerPing,
	},
	{
		Name: "dedicated", About: "ping-pong under WithDedicatedProgress", OnRequest: true,
		Sizes: []int{8}, option: tagwire.WithDedicatedProgress(),
		prepare: prepareBlocking, drive: drivePing, answer: answerPing,
	},
	{
		Name: "rate", About: "a plain Send loop against a plain Recv loop",
		Sizes:   []int{8},
		prepare: prepareBlocking, drive: driveFlood, answer: answerFlood,
	},
	{
		Name: "senders", About: "a window of goroutines, each in a Send loop, against a plain Recv loop", OnRequest: true,
		Sizes: []int{64}, window: 16, maxWindow: maxGoroutines,
		prepare: prepareCell, drive: driveSenders, answer: answerCell,
	},
	{
		Name: "inbox-rate", About: "a plain Send loop into an Inbox channel",
		Sizes:   []int{64},
		prepare: prepareServerInbox, drive: driveFlood, answer: answerFlood,
	},
	{
		Name: "async", About: "a deep window of SendAsync against a plain Recv loop",
		Sizes: []int{8}, window: 256,
		prepare: prepareWindow, drive: driveWindow, answer: answerWindow,
	},
	{
		Name: "special-posted", About: "a special pattern: a deep window of SendAsync against as many posted receives", OnRequest: true,
		Sizes: []int{8}, window: 256,
		prepare: prepareWindow, drive: driveWindow, answer: answerPosted,
	},
	{
		Name: "bandwidth", About: "a window of SendAsync from an ordinary slice, against a plain Recv loop",
		Sizes: []int{64 << 10, 1 << 20, 16 << 20}, window: 32,
		prepare: prepareWindow, drive: driveWindow, answer: answerWindow,
	},
	{
		Name: "region", About: "a window of SendAsync from an Alloc region, against a plain Recv loop",
		Sizes: []int{1 << 20}, window: 32,
		prepare: prepareRegion, drive: driveWindow, answer: answerWindow,
	},
	{
		Name: "gpu", About: "windows of SendAsync from GPU memory, against a Recv loop into GPU memory", OnRequest: true,
		Sizes: []int{64 << 10, 1 << 20, 64 << 20}, window: 32, onGPU: true,
		prepare: prepareGPU, drive: driveGPUWindow, answer: answerGPUWindow,
	},
	{
		Name: "gpu-latency", About: "ping-pong between buffers in GPU memory", OnRequest: true,
		Sizes: []int{8, 1 << 20}, onGPU: true,
		prepare: prepareGPU, drive: driveGPUPing, answer: answerGPUPing,
	},
	{
		Name: "gather", About: "a loop of SendGather, of the size in pieces of 8 bytes", OnRequest: true,
		Sizes: []int{1024 * pieceSize}, maxSize: 1 << 20,
		prepare: prepareGather, drive: driveFlood, answer: answerFlood,
	},
	{
		Name: "pack", About: "the pieces of gather, packed by hand for Send", OnRequest: true,
		Sizes: []int{1024 * pieceSize}, maxSize: 1 << 20,
		prepare: preparePack, drive: driveFlood, answer: answerFlood,
	},
	{
		Name: "cost", About: "the server's CPU for a request, with a pause of 100 µs after each",
		Sizes:   []int{64},
		prepare: prepareBlocking, drive: driveCost, answer: answerCost,
	},
	{
		Name: "inbox-cost", About: "as cost, with a server that receives from an Inbox channel",
		Sizes:   []int{64},
		prepare: prepareServerInbox, drive: driveCost, answer: answerCost,
	},
	{
		Name: "crowded", About: "ping-pong beside a computing process for each of the client's cores",
		Sizes:   []int{64},
		prepare: prepareCrowd, drive: drivePing, answer: answerPing,
	},
	{
		Name: "pairs", About: "ping-pong in four pairs of processes at once, all on the client's host", OnRequest: true,
		Sizes: []int{64}, Pairs: 4,
		prepare: prepareBlocking, drive: drivePing, answer: answerPing,
	},
	{
		Name: "active", About: "a window of SendActiveAsync to one handler",
		Sizes: []int{8}, window: 256,
		prepare: prepareActive, drive: driveActive, answer: (*session).await,
	},
	{
		Name: "call", About: "one CallInto after another; a call is two messages",
		Sizes:   []int{8, 1 << 20},
		prepare: prepareCalls, drive: driveCall, answer: (*session).await,
	},
	{
		Name: "callers", About: "a window of goroutines that call on one endpoint",
		Sizes: []int{8}, window: 32, maxWindow: maxGoroutines,
		prepare: prepareCalls, drive: driveCallers, answer: (*session).await,
	},
	{
		Name: "deadlines", About: "a window of goroutines that Call, each time with a new deadline", OnRequest: true,
		Sizes: []int{64}, window: 64, maxWindow: maxGoroutines,
		prepare: prepareCalls, drive: driveDeadlines, answer: (*session).await,
	},
	{
		Name: "stream", About: "one stream, with Write and Read of the size",
		Sizes:   []int{64 << 10, 1 << 20},
		prepare: prepareStream, drive: driveFlood, answer: answerFlood,
	},
	{
		Name: "stream-latency", About: "ping-pong on one stream",
		Sizes:   []int{8},
		prepare: prepareStream, drive: drivePing, answer: answerPing,
	},
	{
		Name: "put", About: "a window of PutAsync into an Alloc region",
		Sizes: []int{8, 1 << 20}, window: 32,
		prepare: prepareAllocated, drive: drivePut, answer: answerPuts,
	},
	{
		Name: "get", About: "a window of GetAsync from an Alloc region",
		Sizes: []int{1 << 20}, window: 32,
		prepare: prepareAllocated, drive: driveGet, answer: (*session).await,
	},
	{
		Name: "put-slice", About: "a window of PutAsync into a registered slice", OnRequest: true,
		Sizes: []int{8, 1 << 20}, window: 32,
		prepare: prepareRegistered, drive: drivePut, answer: answerPuts,
	},
	{
		Name: "get-slice", About: "a window of GetAsync from a registered slice", OnRequest: true,
		Sizes: []int{8, 1 << 20}, window: 32,
		prepare: prepareRegistered, drive: driveGet, answer: (*session).await,
	},
	{
		Name: "batch", About: "PutBatchAsync of a window of scattered spans into an Alloc region", OnRequest: true,
		Sizes: []int{4 << 10}, window: 100_000, windowBytes: 512 << 20,
		prepare: prepareBatch, drive: driveBatch, answer: answerPuts,
	},
	{
		Name: "atomic", About: "blocking FetchAdd on a word of an Alloc region",
		Sizes: []int{wordSize}, fixed: true,
		prepare: prepareWord, drive: driveFetchAdd, answer: (*session).await,
	},
	{
		Name: "wake", About: "ping-pong with 50 ms of quiet before each round trip",
		Sizes:   []int{8},
		prepare: prepareBlocking, drive: driveWake, answer: answerPing,
	},
	{
		Name: "busy-poll", About: "as wake, under WithBusyPoll", OnRequest: true,
		Sizes: []int{8}, option: tagwire.WithBusyPoll(),
		prepare: prepareBlocking, drive: driveWake, answer: answerPing,
	},
	{
		Name: "saturated", About: "ping-pong 1 ms apart, with a server that computes on every processor", OnRequest: true,
		Sizes:   []int{8},
		prepare: prepareBlocking, drive: driveSaturated, answer: answerSaturated,
	},
	{
		Name: "echo", About: "a goroutine-per-peer echo server with every peer busy",
		Sizes: []int{8}, peers: 64,
		drive: driveEcho, answer: answerEcho,
	},
	{
		Name: "gc", About: "ping-pong beside a busy garbage collector",
		Sizes:   []int{8},
		prepare: prepareCollector, drive: drivePing, answer: answerPing,
	},
	{
		Name: "idle", About: "ping-pong beside idle peers", OnRequest: true,
		Sizes: []int{8}, peers: 1000,
		prepare: prepareBlocking, drive: drivePing, answer: answerPing,
	},
	{
		Name: "bulk", About: "ping-pong beside 1 GiB transfers on the same endpoint", OnRequest: true,
		Sizes: []int{8}, bulk: 1 << 30,
		prepare: prepareBulk, drive: drivePing, answer: answerPing,
	},
	{
		Name: "pending", About: "a window of receives with distinct tags, matched last first", OnRequest: true,
		Sizes: []int{8}, window: 100_000,
		drive: drivePending, answer: answerPending,
	},
	{
		Name: "allreduce", About: "group.AllReduce, a sum of float64, among ranks on the client's host", OnRequest: true,
		Sizes: []int{8, 64 << 10, 1 << 20, 16 << 20}, Ranks: 2, element: wordSize,
		collective: &allReduce,
	},
	{
		Name: "broadcast", About: "group.Broadcast among ranks on the client's host", OnRequest: true,
		Sizes: []int{8, 1 << 20}, Ranks: 2, element: wordSize,
		collective: &broadcast,
	},
	{
		Name: CellTest, About: "one cell of the matrix of ways to send and receive", OnRequest: true,
		Sizes: []int{8}, window: 256, windowBytes: 32 << 20,
		prepare: prepareCell, drive: driveCell, answer: answerCell,
	},
	{
		Name: "soak", About: "mixed traffic both ways, up to the size, with every byte checked", OnRequest: true,
		Sizes: []int{4 << 20}, maxSize: 32 << 20,
		drive: driveSoak, answer: answerSoak,
	},
}

// SizesFor returns the sizes that the test moves when asked for those, or for none.
func (t Test) SizesFor(asked []int) []int {
	if asked == nil {
		return t.Sizes
	}
	var sizes []int
	for i, size := range asked {
		// A size that the user repeats is run again, but not one that only fitting repeats.
		if fitted := t.fit(size); !slices.Contains(sizes, fitted) || slices.Contains(asked[:i], size) {
			sizes = append(sizes, fitted)
		}
	}
	return sizes
}

// fit leaves a size that is out of range for Resolve to refuse.
func (t Test) fit(size int) int {
	switch {
	case size < 1 || size > MaxSize:
	case t.fixed:
		return t.Sizes[0]
	case t.element > 0:
		return (size + t.element - 1) / t.element * t.element
	}
	return size
}

// Find returns the test of that name.
func Find(name string) (Test, error) {
	names := make([]string, len(Tests))
	for i, t := range Tests {
		if t.Name == name {
			return t, nil
		}
		names[i] = t.Name
	}
	return Test{}, fmt.Errorf("unknown test %.40q: want one of %s", name, strings.Join(names, ", "))
}
