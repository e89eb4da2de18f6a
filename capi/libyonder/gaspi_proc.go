//go:build linux

package main

// #include "gaspi_shared.h"
import "C"

import (
	"errors"
	"fmt"
	"math"
	"os"
	"strings"
	"sync"
	"time"
	"unsafe"

	"github.com/yonder-hpc/yonder/gaspi"
	"github.com/yonder-hpc/yonder/internal/base/fault"
	"github.com/yonder-hpc/yonder/internal/gaspicore/mirror"
	"github.com/yonder-hpc/yonder/internal/join/face"
)

// gaspiLifecycle is for configuring, starting and ending.
var (
	gaspiLifecycle sync.Mutex
	gaspiConfig    = gaspi.DefaultConfig()
)

// A gaspiConfigLayout is gaspi_config_t without its unions, which cgo cannot name.
type gaspiConfigLayout struct {
	logger, snPort, _, _, snPersistent                  uint32
	snTimeout                                           uint64
	device                                              C.gaspi_dev_config_t
	network, queueSizeMax, queueNum, groupMax, segments uint32
	transferSizeMax                                     uint64
	notificationNum, passiveQueueSize, passiveSizeMax   uint32
	allreduceBufSize                                    uint64
	allreduceElemMax, listElemMax, topology             uint32
	_                                                   uintptr
}

var _ [unsafe.Sizeof(C.gaspi_config_t{})]byte = [unsafe.Sizeof(gaspiConfigLayout{})]byte{}

func gaspiFields(c *C.gaspi_config_t) *gaspiConfigLayout {
	return (*gaspiConfigLayout)(unsafe.Pointer(c))
}

func init() {
	d, c := gaspiConfig, gaspiFields(&gaspiShared.config)
	*c = gaspiConfigLayout{
		logger: 1, snPort: C.GASPI_SN_PORT, snPersistent: 1, snTimeout: 30000, network: C.GASPI_ETHERNET,
		passiveQueueSize: uint32(d.PassiveQueueSizeMax),
		queueSizeMax:     uint32(d.QueueSizeMax), queueNum: uint32(d.QueueNum), groupMax: uint32(d.GroupMax),
		segments: uint32(d.SegmentMax), transferSizeMax: uint64(d.TransferSizeMax), notificationNum: uint32(d.NotificationNum),
		passiveSizeMax: uint32(d.PassiveTransferSizeMax), allreduceBufSize: uint64(d.AllreduceBufSize()),
		allreduceElemMax: uint32(d.AllreduceElemMax), listElemMax: uint32(d.RWListElemMax), topology: uint32(d.BuildInfrastructure),
	}
	c.device.network_type = C.GASPI_ETHERNET
	params := &c.device.params
	params.ib.netdev_id, params.ib.port_check, params.tcp.port, params.ofi.use_shm, params.ofi.progress_auto = -1, 1, 19000, 1, 1
}

//export yonder_gaspi_config_get
func yonder_gaspi_config_get(config *C.gaspi_config_t) {
	gaspiLifecycle.Lock()
	defer gaspiLifecycle.Unlock()
	*gaspiFields(config) = *gaspiFields(&gaspiShared.config)
}

//export yonder_gaspi_config_set
func yonder_gaspi_config_set(given *C.gaspi_config_t) C.int {
	return gaspiTry(func() error {
		gaspiLifecycle.Lock()
		defer gaspiLifecycle.Unlock()
		c := gaspiFields(given)
		config := gaspi.Config{
			Logger: c.logger != 0, QueueNum: int(c.queueNum), QueueSizeMax: int(c.queueSizeMax), GroupMax: int(c.groupMax),
			SegmentMax: int(c.segments), TransferSizeMax: gaspiSize(C.gaspi_size_t(c.transferSizeMax)),
			NotificationNum: int(c.notificationNum), PassiveTransferSizeMax: int(c.passiveSizeMax),
			AllreduceElemMax: int(c.allreduceElemMax), RWListElemMax: int(c.listElemMax), BuildInfrastructure: gaspi.Topology(c.topology),
			PassiveQueueSizeMax: int(c.passiveQueueSize),
		}
		// The buffer's size follows from the number of elements, so a program that asks for a larger one gets more of both.
		if c.allreduceBufSize > uint64(gaspiConfig.AllreduceBufSize()) {
			config.AllreduceElemMax = max(config.AllreduceElemMax, int((c.allreduceBufSize-1)/8+1))
		}
		err := config.Validate()
		switch p := gaspiProc.Load(); {
		case p != nil && p.Initialized():
			return gaspi.ErrInitialized
		case c.snPort < 1024 || c.snPort > 65536:
			return fault.New(gaspi.ErrConfig, "sn_port is %d, and must be from 1024 to 65536", c.snPort)
		case c.network > C.GASPI_OFI:
			return fault.New(gaspi.ErrConfig, "there is no network %d", c.network)
		case p != nil:
			err = p.ConfigSet(config)
		}
		if err == nil {
			c.allreduceBufSize, c.allreduceElemMax = uint64(config.AllreduceBufSize()), uint32(config.AllreduceElemMax)
			gaspiConfig, *gaspiFields(&gaspiShared.config) = config, *c
		}
		return err
	})
}

//export yonder_gaspi_proc_init
func yonder_gaspi_proc_init(milliseconds C.gaspi_timeout_t) C.int {
	return gaspiTry(func() error {
		gaspiLifecycle.Lock()
		defer gaspiLifecycle.Unlock()
		timeout, began := gaspiTimeout(milliseconds), time.Now()
		p, err := gaspiJoin(timeout)
		if err != nil {
			return err
		}
		if timeout != gaspi.Block {
			timeout -= time.Since(began)
		}
		err = p.Init(timeout)
		if err == nil {
			gaspiCheckNetwork(p)
			gaspiRestartCounts()
			gaspiPublish(&gaspiShared.initialized, 1)
		}
		return err
	})
}

// gaspiCheckNetwork says so if the program has asked for a fast network, and the job uses TCP. Programs set the field
// without a thought, so a refusal would stop many that can run.
func gaspiCheckNetwork(p *gaspi.Proc) {
	c := gaspiFields(&gaspiShared.config)
	if c.network == C.GASPI_ETHERNET || c.logger == 0 || p.Rank() != 0 {
		return
	}
	for rank := range p.Num() {
		if strings.HasPrefix(joined.Load().Engine().TransportTo(rank), "tcp") {
			fmt.Fprintf(os.Stderr, "GASPI: the configuration asks for network %d, but the job uses TCP; YONDER_TRANSPORT chooses\n", c.network)
			return
		}
	}
}

// gaspiJoin returns the process's Proc, which the first call to succeed makes.
func gaspiJoin(timeout time.Duration) (*gaspi.Proc, error) {
	if p := gaspiProc.Load(); p != nil {
		return p, nil
	}
	job, err := sharedJob(timeout)
	if errors.Is(err, errStillJoining) {
		return nil, gaspi.ErrTimeout
	} else if err != nil {
		return nil, err
	}
	p := gaspi.New(job, gaspi.WithOutput(printed{face.Core(job)}))
	mirror.Install(p, gaspiMirror{})
	if p.Num() > math.MaxUint16 {
		return nil, fmt.Errorf("the job has %d ranks, and gaspi_rank_t counts to %d", p.Num(), math.MaxUint16)
	}
	node, unbound := p.NUMASocket()
	if unbound == nil {
		err = gaspi.SetSocketAffinity(node)
	}
	err = errors.Join(err, p.ConfigSet(gaspiConfig))
	if err != nil {
		return nil, err
	}
	p.StatisticVerbosityLevel(int(gaspiShared.verbosity))
	gaspiShared.rank, gaspiShared.size = C.uint32_t(p.Rank()), C.uint32_t(p.Num())
	for rank := range p.Num() {
		if rank != p.Rank() && !strings.HasPrefix(joined.Load().Engine().TransportTo(rank), "shm") {
			gaspiPublish(&gaspiShared.needs_polling, 1)
		}
	}
	gaspiProc.Store(p)
	return p, nil
}

//export yonder_gaspi_proc_term
func yonder_gaspi_proc_term(timeout C.gaspi_timeout_t) C.int {
	return gaspiTry(func() error {
		gaspiLifecycle.Lock()
		defer gaspiLifecycle.Unlock()
		p := gaspiProc.Load()
		if p == nil {
			return gaspi.ErrNotInitialized
		}
		err := p.Term(gaspiTimeout(timeout))
		if !p.Initialized() {
			gaspiPublish(&gaspiShared.initialized, 0)
			gaspiPublish(&gaspiShared.atomic_pending, 0)
		}
		return err
	})
}

//export yonder_gaspi_proc_local_rank
func yonder_gaspi_proc_local_rank(rank *C.gaspi_rank_t) C.int {
	return gaspiQuery(rank, func(p *gaspi.Proc) (int, error) { return p.LocalRank(), nil })
}

//export yonder_gaspi_proc_local_num
func yonder_gaspi_proc_local_num(count *C.gaspi_rank_t) C.int {
	return gaspiQuery(count, func(p *gaspi.Proc) (int, error) { return p.LocalNum(), nil })
}

//export yonder_gaspi_proc_kill
func yonder_gaspi_proc_kill(rank C.gaspi_rank_t, timeout C.gaspi_timeout_t) C.int {
	return gaspiCall(func(p *gaspi.Proc) error { return p.Kill(int(rank), gaspiTimeout(timeout)) })
}

//export yonder_gaspi_proc_ping
func yonder_gaspi_proc_ping(rank C.gaspi_rank_t, timeout C.gaspi_timeout_t) C.int {
	return gaspiCall(func(p *gaspi.Proc) error { return p.Ping(int(rank), gaspiTimeout(timeout)) })
}

//export yonder_gaspi_connect
func yonder_gaspi_connect(rank C.gaspi_rank_t, timeout C.gaspi_timeout_t) C.int {
	return gaspiCall(func(p *gaspi.Proc) error { return p.Connect(int(rank), gaspiTimeout(timeout)) })
}

//export yonder_gaspi_disconnect
func yonder_gaspi_disconnect(rank C.gaspi_rank_t, timeout C.gaspi_timeout_t) C.int {
	return gaspiCall(func(p *gaspi.Proc) error { return p.Disconnect(int(rank), gaspiTimeout(timeout)) })
}

//export yonder_gaspi_state_vec_get
func yonder_gaspi_state_vec_get(states *C.gaspi_state_t) C.int {
	return gaspiList(states, (*gaspi.Proc).StateVec)
}

//export yonder_gaspi_network_type
func yonder_gaspi_network_type(network *C.gaspi_network_t) C.int {
	return gaspiQuery(network, func(p *gaspi.Proc) (gaspi.Network, error) { return p.NetworkType(), nil })
}

//export yonder_gaspi_numa_socket
func yonder_gaspi_numa_socket(node *C.gaspi_uchar) C.int {
	return gaspiQuery(node, (*gaspi.Proc).NUMASocket)
}
