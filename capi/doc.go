// Package capi holds the tests of the C libraries, which they install and use as a C programmer would. install.mk
// describes the folders.
package capi
