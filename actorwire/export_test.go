package actorwire

// HasWaiter reports whether a sender is waiting for a mailbox at address, with nothing on its way.
func (n *Node) HasWaiter(address string) bool {
	found, ok := n.links.Load(address)
	if !ok {
		return false
	}
	l := found.(*link)
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.changed != nil && len(l.full) > 0 && l.window.cost == 0 && len(l.queues) == 0
}

// Watches counts the watches that cross the node.
func (n *Node) Watches() int {
	n.watches.mu.Lock()
	defer n.watches.mu.Unlock()
	return len(n.watches.incoming) + len(n.watches.outgoing)
}

// ForgetLosses does what the passing of lossMemory would.
func (n *Node) ForgetLosses() {
	n.mu.Lock()
	defer n.mu.Unlock()
	clear(n.lost)
}
