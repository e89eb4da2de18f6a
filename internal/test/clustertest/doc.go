// Package clustertest tests whole programs on a small cluster made of namespaces, under real launchers. It has tests
// only. They need root, and run with CI=true.
package clustertest
