package launch

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"

	"github.com/yonder-hpc/yonder/internal/bootstrap/pmi"
)

// The limits that PMI-1 libraries are built for.
const (
	maxSpaceName = 256
	maxKey       = 64
	maxValue     = 1024
)

// serve answers one message of a rank.
func (c *coordinator) serve(from channel, m pmi.Message) {
	if from.Job == inheritedJob {
		c.servePMI1(from, m)
		return
	}
	switch m.Command {
	case pmi.Gather:
		if timeout, err := m.Timeout(); err != nil {
			c.send(pmi.Refusal(m.Command, err.Error()), from)
		} else {
			c.arrive(from, m.Payload, timeout)
		}
	case pmi.Waits:
		c.takeWaits(from, m)
	case pmi.Report:
		c.takeReport(from, m)
	case pmi.Witness:
		if rank, err := m.Int(pmi.RankField); err == nil && rank >= 0 && rank < len(c.ranks) {
			c.ranks[from.Rank].mourns = &c.ranks[rank]
		}
	case pmi.Recovered:
		for _, rank := range pmi.UnpackRanks(m.Payload, len(c.ranks)) {
			c.recovered[rank] = true
		}
	case pmi.Log:
		if host := c.hosts[c.ranks[0].Host]; host != nil && c.config.Logger != "" {
			host.obey(order{Kind: orderLog, Data: m.Payload})
		}
	case pmi.Leave:
		c.depart(from, jobLeft)
		c.send(pmi.Message{Command: pmi.Leave}, from)
	default:
		c.send(pmi.Refusal(m.Command, "this version of yonder run does not know "+m.Command), from)
	}
}

// servePMI1 serves any PMI-1 library, such as MPICH's.
func (c *coordinator) servePMI1(from channel, m pmi.Message) {
	reply := func(command string, fields pmi.Fields) { c.send(pmi.Message{Command: command, Fields: fields}, from) }
	// Such libraries take a space for the end of a value.
	refuse := func(command, reason string) { c.send(pmi.Refusal(command, reason), from) }
	key, value := m.Fields["key"], m.Fields["value"]

	switch m.Command {
	case "init":
		c.ranks[from.Rank].usesPMI = true
		rc := "0"
		if m.Fields["pmi_version"] != "1" {
			rc = "-1"
		}
		reply("response_to_init", pmi.Fields{"rc": rc, "pmi_version": "1", "pmi_subversion": "1"})
	case "get_maxes":
		reply("maxes", pmi.Fields{
			"kvsname_max": strconv.Itoa(maxSpaceName), "keylen_max": strconv.Itoa(maxKey), "vallen_max": strconv.Itoa(maxValue),
		})
	case "get_appnum":
		reply("appnum", pmi.Fields{"appnum": strconv.Itoa(c.ranks[from.Rank].Part)})
	case "get_universe_size":
		reply("universe_size", pmi.Fields{"size": strconv.Itoa(len(c.ranks))})
	case "get_my_kvsname":
		reply("my_kvsname", pmi.Fields{"kvsname": c.spaceName})
	case "put":
		if key == "" || len(key) > maxKey || len(value) > maxValue {
			refuse("put_result", "key_or_value_beyond_the_limits")
			return
		}
		c.store[key] = value
		reply("put_result", pmi.Fields{"rc": "0"})
	case "get":
		if value, ok := c.store[key]; ok {
			reply("get_result", pmi.Fields{"rc": "0", "value": value})
		} else {
			refuse("get_result", "key_not_found")
		}
	case "barrier_in":
		c.arrive(from, nil, 0)
	case "finalize":
		reply("finalize_ack", nil)
	case "abort":
		status, err := m.Int("exitcode")
		if err != nil || status < 1 || status > 255 {
			status = statusFailed
		}
		c.end(&Failure{status, fmt.Sprintf("rank %d aborted the job with status %d", from.Rank, status)})
	case pmi.Join:
		c.end(&Failure{statusFailed, fmt.Sprintf("cannot take the socket of rank %d: the launcher is out of descriptors (see ulimit -n)", from.Rank)})
	default:
		refuse(m.Command+"_result", "unknown_command")
	}
}

// newSpaceName names a job's store. MPI libraries derive the names of their shared files from it.
func newSpaceName() string { return fmt.Sprintf("yonder_%d_%d", os.Getpid(), rand.Uint32()) }

// processMappingKey is where MPI libraries look up which ranks share a machine.
const processMappingKey = "PMI_process_mapping"

// processMapping lists runs of (first node, nodes, ranks on each). It is empty, for unknown, if that is too long.
func processMapping(places []Place) string {
	type run struct{ node, nodes, each int }
	var blocks, runs []run
	nodes := map[string]int{}
	for i, place := range places {
		if _, known := nodes[place.Host]; !known {
			nodes[place.Host] = len(nodes)
		}
		if i == 0 || place.Host != places[i-1].Host {
			blocks = append(blocks, run{node: nodes[place.Host], nodes: 1})
		}
		blocks[len(blocks)-1].each++
	}
	for _, block := range blocks {
		if last := len(runs) - 1; last >= 0 && runs[last].each == block.each && runs[last].node+runs[last].nodes == block.node {
			runs[last].nodes++
		} else {
			runs = append(runs, block)
		}
	}
	var text strings.Builder
	for _, r := range runs {
		fmt.Fprintf(&text, ",(%d,%d,%d)", r.node, r.nodes, r.each)
	}
	if mapping := "(vector" + text.String() + ")"; len(mapping) < maxValue {
		return mapping
	}
	return ""
}
