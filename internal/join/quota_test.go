package join

import (
	"testing"
	"testing/fstest"
)

func TestQuotaThrottlesRanksThatShareTooFewCores(t *testing.T) {
	for name, c := range map[string]struct {
		files map[string]string
		most  int // ranks that are not throttled
	}{
		"none": {map[string]string{"proc/self/cgroup": "0::/job\n", "sys/fs/cgroup/job/cpu.max": "max 100000\n"}, 4},
		"version 2, on a parent": {map[string]string{
			"proc/self/cgroup": "0::/job/step\n", "sys/fs/cgroup/job/step/cpu.max": "300000 100000\n", "sys/fs/cgroup/job/cpu.max": "200000 100000\n",
		}, 2},
		"version 1, in a container": {map[string]string{
			"proc/self/cgroup":                            "3:cpuset:/\n2:cpu,cpuacct:/docker/abc\n",
			"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us":  "40000\n",
			"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us": "100000\n",
		}, 0},
	} {
		root := fstest.MapFS{}
		for path, text := range c.files {
			root[path] = &fstest.MapFile{Data: []byte(text)}
		}
		cards := []card{{host: "another", quota: cpuQuota(root)}}
		for ranks := 1; ranks <= 4; ranks++ {
			cards = append(cards, card{quota: cpuQuota(root)})
			if got := throttled(cards, 1); got != (ranks > c.most) {
				t.Errorf("%s: with %d ranks, throttled is %v", name, ranks, got)
			}
		}
	}
}
