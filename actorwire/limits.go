package actorwire

import "time"

// A message's cost is its encoded size and messageOverhead. Sizes are in bytes.
const (
	// messageOverhead stands for the memory that a message takes beside its bytes.
	messageOverhead = 96

	// batchSize is where a batch stops growing, unless it has only one message.
	batchSize = 32 << 10
	// maxBatch is the longest batch. A message that does not fit is large.
	maxBatch = 128 << 10

	// window bounds the cost of a link's unconfirmed batches. Past it, senders wait.
	window = 2 << 20
	// largeWindow does the same for its large messages, and those behind them.
	largeWindow = 32 << 20
	// overdraft is how many times its limit a window may hold for senders that have waited.
	overdraft = 2
	// mailboxLimit bounds the cost of one peer's messages in one actor's mailbox. Past it,
	// that actor's senders wait until half is left.
	mailboxLimit = 4 << 20
	// mailboxStep is the cost that is delivered to an actor between looks at its mailbox.
	mailboxStep = 64 << 10
	// maxOvertaken bounds the cost of the messages of lower priority that a marker may leave behind.
	maxOvertaken = mailboxLimit / 4
	// deadlockLimit replaces window, largeWindow and mailboxLimit for a sender whose wait may be a deadlock.
	deadlockLimit = 256 << 20
	// mailboxHardLimit is where a peer that ignores mailboxLimit is no longer read.
	mailboxHardLimit = 2 * deadlockLimit
)

const (
	// maxRun is how many messages an inbound delivers, from batches that have already arrived,
	// before it lets their actors run.
	maxRun = 32
	// maxProbePause is how many batches go by without a look for another, after looks in vain.
	// On TCP each costs a system call.
	maxProbePause = 8
	// After a yield of slowYield, nothing gathers during up to maxGatherPause others.
	// That pause halves after trustedYields quick ones in a row.
	trustedYields  = 4
	slowYield      = 500 * time.Microsecond
	maxGatherPause = 256
)

const (
	// reportDelay is how long a confirmation waits for more, and how often a full mailbox
	// is looked at, since it cannot say when it has room.
	reportDelay = 2 * time.Millisecond
	// quietAfter is the gap after which a message is taken not to be part of a stream.
	quietAfter = 50 * time.Microsecond
	// briefStall and longStall are times without progress: see [backlog.decide].
	briefStall = 20 * time.Millisecond
	longStall  = 10 * time.Second
	// markerDelay is how long a full mailbox may fail to shrink before it gets a marker,
	// and markerRetry how long that has before a second.
	markerDelay = 20 * time.Millisecond
	markerRetry = time.Second

	// defaultListenerWait is the default of WithListenerWait.
	defaultListenerWait = 2 * time.Second
	// helloTimeout is how long a listener may take to show that it is a node.
	helloTimeout = 10 * time.Second
	// redialPause is the least time between a link's end and the next dial.
	redialPause = 20 * time.Millisecond
	// lossMemory is how long an address that was lost is dialled without a wait.
	lossMemory = time.Minute
)
