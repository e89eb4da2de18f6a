package survey

import "testing"

func TestCgroupLimit(t *testing.T) {
	for want, files := range map[uint64]map[string]string{
		4096: {
			"/proc/self/cgroup":                  "0::/job/step\n",
			"/sys/fs/cgroup/job/step/memory.max": "max\n",
			"/sys/fs/cgroup/job/memory.max":      "4096\n",
			"/sys/fs/cgroup/memory.max":          "8192\n",
		},
		512: {"/proc/self/cgroup": "3:cpu:/a\n2:memory:/a\n", "/sys/fs/cgroup/memory/a/memory.limit_in_bytes": "512\n"},
		0:   {"/proc/self/cgroup": "2:memory:/\n", "/sys/fs/cgroup/memory/memory.limit_in_bytes": "9223372036854771712\n"},
	} {
		if got, limited := cgroupLimit(func(name string) string { return files[name] }); limited != (want != 0) || limited && got != want {
			t.Errorf("got %d, %v; want %d", got, limited, want)
		}
	}
}
