package transport

// A Sign is a word outside Go's heap, and the value that it had.
type Sign struct {
	Word  *uint32
	Value uint32
}

// A Watchable is a Port whose arrivals can be seen without a call.
type Watchable interface {
	// Watch reports whether Poll has nothing to do. If so it appends signs, of which one changes when that does, unless a
	// link sends first. Their words stay mapped until Unwatch, whatever is closed meanwhile.
	Watch(signs []Sign) (_ []Sign, idle bool)
	Unwatch()
}
