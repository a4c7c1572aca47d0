// Package pastcache copies with stores that neither fetch their destination nor evict anything
// for it. Into memory that no cache holds, that can be several times as fast.
package pastcache

// HugeMessage is the size, in bytes, from which a message's destination would only churn the cache.
const HugeMessage = 8 << 20
