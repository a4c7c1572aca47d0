// Package calls holds the end-to-end tests of active messages and calls.
package calls
