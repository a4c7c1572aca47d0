// Package rma tests remote memory from end to end, through the public API.
package rma
