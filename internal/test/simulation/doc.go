// Package simulation runs real engines and collectives over the simulated transport, with each rank a coroutine, so
// that a seed decides everything that happens. It has only tests:
//
//	go test ./internal/test/simulation                           a sample of seeds
//	go test ./internal/test/simulation -run Seeds -seed 7 -v     seed 7 alone, with what each rank did
//	go test ./internal/test/simulation -run Seeds -seed 1 -seeds 10000 -timeout 0
//	go test ./internal/test/simulation -run Growth -v -ranks 1024
package simulation
