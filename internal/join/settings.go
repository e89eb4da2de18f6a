package join

import (
	"errors"
	"os"
	"time"

	"github.com/yonder-hpc/yonder/internal/base/settings"
)

// Settings are what options and YONDER_* variables can change. A zero field leaves it to the variable, and then to
// the default.
type Settings struct {
	Transport      string        // YONDER_TRANSPORT
	Interface      string        // YONDER_INTERFACE
	Encrypt        string        // YONDER_ENCRYPT
	Provider       string        // YONDER_PROVIDER
	NetworkTimeout time.Duration // YONDER_NETWORK_TIMEOUT
	RingSize       int           // YONDER_RING_SIZE
	EagerLimit     int           // YONDER_EAGER_LIMIT
	Credit         int           // YONDER_CREDIT
	NoSingleCopy   bool          // YONDER_SINGLE_COPY=off
	NoQuorum       bool          // YONDER_QUORUM=off

	// Machine pretends that a rank is on the machine of that name, so that tests can mix transports on one.
	Machine func(rank int) string
	// Hardware pretends that a rank has an RDMA device, or has none.
	Hardware func(rank int) bool

	Observing
}

// An Option changes Settings. yonder.Option wraps it.
type Option struct {
	apply func(*Settings)
}

// NewOption makes an Option of a function.
func NewOption(apply func(*Settings)) Option { return Option{apply} }

// Apply is a no-op for the zero Option.
func (o Option) Apply(s *Settings) {
	if o.apply != nil {
		o.apply(s)
	}
}

func (s *Settings) complete() error {
	singleCopy, err := settings.SingleCopy.Get()
	s.NoSingleCopy = s.NoSingleCopy || !singleCopy
	quorum, quorumErr := settings.Quorum.Get()
	s.NoQuorum = s.NoQuorum || !quorum
	_, misspelt := settings.Unknown(os.Environ())
	return errors.Join(err, quorumErr, misspelt,
		settings.Transport.Fill(&s.Transport), settings.Interface.Fill(&s.Interface), settings.Provider.Fill(&s.Provider),
		settings.Encrypt.Fill(&s.Encrypt), settings.NetworkTimeout.Fill(&s.NetworkTimeout), settings.RingSize.Fill(&s.RingSize),
		settings.EagerLimit.Fill(&s.EagerLimit), settings.Credit.Fill(&s.Credit), s.completeObserving())
}
