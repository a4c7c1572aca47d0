// Package provider shows two plug-ins, written outside tagwire's module with only
// package hwio: [Transport], which connects workers within one process, and
// [Coalescer], which replaces the way that its lanes carry out a batch of puts.
//
//	hwio.RegisterTransport(provider.Transport{})
//	hwio.RegisterProvider(provider.Coalescer{})
//	w, err := tagwire.NewWorker(tagwire.WithTransports("inproc"))
package provider
