package main

// A row's target is the least that the fastest peer's median over ours should be.
const defaultTarget = 0.9

var targets = map[string]map[string]float64{
	shm: {
		"pingpong/8B":      1.1,
		"pingpong/1MiB":    1,
		"message-rate":     1.2,
		"put-notify":       1,
		"get":              2,
		"fetch-add":        2,
		"put-rate":         2,
		"strided-put":      1.3,
		"barrier":          1.2,
		"allreduce/8B":     1.5,
		"allreduce/1MiB":   1.2,
		"8ranks/allreduce": 1.5,
		"8ranks/start":     5,
		"64ranks/start":    5,
		"64ranks/memory":   1,
	},
	tcp: {
		"message-rate":    8,
		"put-notify":      1.5,
		"fetch-add":       1.5,
		"put-rate":        10,
		"accumulate/1MiB": 1.5,
		"strided-put":     2,
		"barrier":         1,
		"allreduce/8B":    1,
	},
}

// growths are pairs of our rows, of which the large should be as fast as the small, within the default target.
var growths = []struct{ small, large string }{
	{"pending/10", "pending/100000"},
	{"unmatched/10", "unmatched/100000"},
	{"pingpong/8B", "64ranks/pingpong"},
}
