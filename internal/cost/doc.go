// Package cost chooses how a message moves, and plans which lane carries what. Each
// scheme offers a linear cost over a range of sizes, and the cheapest wins. It has
// no I/O, clock or actor: it decides, and the endpoint and its lanes act.
package cost
