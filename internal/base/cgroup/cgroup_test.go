package cgroup

import (
	"io/fs"
	"slices"
	"testing"
	"testing/fstest"
)

func TestLimits(t *testing.T) {
	for name, c := range map[string]struct {
		read  func(fs.FS) []Limit
		files map[string]string
		want  []int
	}{
		"nothing known": {Memory, nil, nil},
		"no limit":      {Memory, map[string]string{"proc/self/cgroup": "0::/a\n", "sys/fs/cgroup/a/memory.max": "max\n"}, nil},
		"a parent's limit, less what is used and is not cache": {Memory, map[string]string{
			"proc/self/cgroup": "0::/a/b\n", "sys/fs/cgroup/a/b/memory.max": "900000\n", "sys/fs/cgroup/a/memory.max": "5000\n",
			"sys/fs/cgroup/a/memory.current": "3000\n", "sys/fs/cgroup/a/memory.stat": "file 9\ninactive_file 700\nactive_file 300\n",
		}, []int{3000, 900000}},
		"memory.high": {Memory, map[string]string{
			"proc/self/cgroup": "0::/\n", "sys/fs/cgroup/memory.max": "max\n", "sys/fs/cgroup/memory.high": "700\n",
			"sys/fs/cgroup/memory.current": "100\n",
		}, []int{600}},
		"version 1, in a container that sees only its own group": {Memory, map[string]string{
			"proc/self/cgroup":                           "5:cpu:/x\n4:memory:/docker/abc\n",
			"sys/fs/cgroup/memory/memory.limit_in_bytes": "5000\n", "sys/fs/cgroup/memory/memory.usage_in_bytes": "6000\n",
		}, []int{0}},
		"a quota": {CPU, map[string]string{
			"proc/self/cgroup": "0::/a\n", "sys/fs/cgroup/a/cpu.max": "max 100000\n", "sys/fs/cgroup/cpu.max": "40000 100000\n",
		}, []int{400}},
		"a quota in version 1": {CPU, map[string]string{
			"proc/self/cgroup":                     "3:cpuset:/\n2:cpu,cpuacct:/a\n",
			"sys/fs/cgroup/cpu/a/cpu.cfs_quota_us": "150000\n", "sys/fs/cgroup/cpu/a/cpu.cfs_period_us": "100000\n",
			"sys/fs/cgroup/cpu/cpu.cfs_quota_us": "-1\n", "sys/fs/cgroup/cpu/cpu.cfs_period_us": "100000\n",
		}, []int{1500}},
	} {
		root := fstest.MapFS{}
		for file, text := range c.files {
			root[file] = &fstest.MapFile{Data: []byte(text)}
		}
		var got []int
		for _, limit := range c.read(root) {
			got = append(got, limit.Amount)
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}
