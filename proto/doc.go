// Package proto is tagwire's protocol as pure logic, with no I/O, clock or
// actor: frames, credit, matching, the cost model and stage planning. It
// decides, and the endpoint and lane actors act.
package proto
