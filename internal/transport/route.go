package transport

// A Route says how a peer is reached, for people to read.
type Route struct {
	Transport string
	Provider  string // libfabric's
	Interface string // the network interface, or the provider's device
	Encrypted bool
}
