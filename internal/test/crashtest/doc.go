// Package crashtest kills, stops, starves and cuts off ranks that are real processes. It has only tests, which by
// default run a sample:
//
//	go test ./internal/test/crashtest -run Kill -v -runs 200 -transports shm,tcp
//	go test ./internal/test/crashtest -run Cycles -runs 500
//	go test ./internal/test/crashtest -run Partition -runs 10    as root
package crashtest
