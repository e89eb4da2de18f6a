// Package simulation plays seeded programs, with deaths and other mishaps, on real engines. Over the simulated network
// each rank is a coroutine, and a seed decides everything that happens. It has only tests:
//
//	go test ./internal/test/simulation                           a sample of seeds
//	go test ./internal/test/simulation -run Seeds -seed 7 -v     seed 7 alone, with what each rank did
//	go test ./internal/test/simulation -run Seeds -seeds 10000 -timeout 0
//	go test ./internal/test/simulation -run Seeds -coverpkg ./internal/engine
//	go test ./internal/test/simulation -run Real -seeds 1000     the same programs over each real transport
//	go test ./internal/test/simulation -run Growth -v -ranks 1024
package simulation
