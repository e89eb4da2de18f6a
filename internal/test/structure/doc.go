// Package structure tests what the compiler does not: the direction of imports, and the inlining that speed depends on.
package structure
