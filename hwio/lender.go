package hwio

// Lender is a [Conn] whose peer can copy straight out of this process with its
// own CPU. Its methods, and those of its results, are safe from any goroutine,
// also during and after the connection's Close.
type Lender interface {
	// CanLend returns nil while loans are likely to work, and otherwise why
	// not. Mapped asks about memory that has a Segment.
	CanLend(mapped bool) error
	// Lend offers m, which is host memory and stays valid until the loan is recalled. An empty
	// loan only settles who was first, Commit or Recall, and works if mapped ones do.
	Lend(m Memory) (Loan, error)
	// Borrow opens the peer's loan of size bytes.
	Borrow(ticket []byte, size int) (Borrowed, error)
}

// MaxTicket bounds the length of a loan's ticket, a window's key and a
// segment's handle.
const MaxTicket = 64

// Loan is the sender's side of lent memory.
type Loan interface {
	// Ticket is what the peer passes to Borrow. It is valid until Recall.
	Ticket() []byte
	// Recall ends the loan at once, and must be called exactly once. Either it
	// reports that the peer has committed, or the peer never will.
	Recall() (committed bool)
}

// Borrowed is the receiver's side of lent memory.
type Borrowed interface {
	// Read fills dst from offset. Several goroutines may read at once. What was
	// read counts only if Commit succeeds.
	Read(dst []byte, offset int) error
	// Commit succeeds unless the sender recalled the loan first.
	Commit() bool
	// Close follows the last Read or Commit.
	Close()
}

// Mapper is a [Conn] whose peer can map this process's segments. Its methods
// are safe from any goroutine.
type Mapper interface {
	// Share gives the peer that access to s. The handle must reach the peer in
	// a frame of this connection that is posted afterwards.
	Share(s Segment, access Access) (handle []byte, err error)
	// Map maps a segment that the peer shared.
	Map(handle []byte) (Mapping, error)
}

// Mapping is a peer's segment in this process.
type Mapping interface {
	// Bytes is the data after the header. It stays mapped until Close.
	Bytes() []byte
	// Access is what the peer shared. Writing without ReadWrite faults.
	Access() Access
	// Live reports whether the peer still has the segment open. An access
	// counts only if Live is true after it.
	Live() bool
	Close()
}
