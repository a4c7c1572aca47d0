// Package tags tests the tag API end to end, on Endpoint and on Worker, over
// every transport and in both forms of progress. It has only tests.
package tags
