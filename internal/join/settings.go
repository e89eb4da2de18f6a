package join

import (
	"cmp"
	"os"
	"strconv"
	"time"

	"github.com/yonder-hpc/yonder/internal/base/fault"
)

// Settings are what options and YONDER_* variables can change. A zero field leaves it to the variable, and then to
// the default.
type Settings struct {
	Transport      string        // YONDER_TRANSPORT
	Interface      string        // YONDER_INTERFACE
	Provider       string        // YONDER_PROVIDER
	NetworkTimeout time.Duration // YONDER_NETWORK_TIMEOUT
	RingSize       int           // YONDER_RING_SIZE
	EagerLimit     int           // YONDER_EAGER_LIMIT
	Credit         int           // YONDER_CREDIT
	NoSingleCopy   bool          // YONDER_SINGLE_COPY=off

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

// minCredit holds a few small messages.
const minCredit = 4096

func (s *Settings) complete() error {
	s.Transport = cmp.Or(s.Transport, os.Getenv("YONDER_TRANSPORT"), auto)
	s.Interface = cmp.Or(s.Interface, os.Getenv("YONDER_INTERFACE"))
	s.Provider = cmp.Or(s.Provider, os.Getenv("YONDER_PROVIDER"))
	if _, network := networks[s.Transport]; !network && s.Transport != auto && s.Transport != sharedMemory {
		return fault.New(fault.ErrInvalid, "the transport %q is none of %s", s.Transport, transportNames())
	}
	return cmp.Or(
		fromEnv(&s.NetworkTimeout, "YONDER_NETWORK_TIMEOUT", time.ParseDuration, time.Second, "a duration of 1s or more"),
		fromEnv(&s.RingSize, "YONDER_RING_SIZE", strconv.Atoi, 1, "a number of bytes"),
		fromEnv(&s.EagerLimit, "YONDER_EAGER_LIMIT", strconv.Atoi, 1, "a number of bytes"),
		fromEnv(&s.Credit, "YONDER_CREDIT", strconv.Atoi, minCredit, "a number of bytes from 4096 up"),
		s.singleCopyFromEnv(),
		s.completeObserving(),
	)
}

func fromEnv[T cmp.Ordered](field *T, name string, parse func(string) (T, error), least T, want string) error {
	var unset T
	text := os.Getenv(name)
	if *field != unset || text == "" {
		return nil
	}
	value, err := parse(text)
	if err != nil || value < least {
		return fault.New(fault.ErrInvalid, "%s is %q, and must be %s", name, text, want)
	}
	*field = value
	return nil
}

func (s *Settings) singleCopyFromEnv() error {
	switch text := os.Getenv("YONDER_SINGLE_COPY"); text {
	case "", auto:
	case "off":
		s.NoSingleCopy = true
	default:
		return fault.New(fault.ErrInvalid, "YONDER_SINGLE_COPY is %q, and must be auto or off", text)
	}
	return nil
}
