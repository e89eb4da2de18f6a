package layout

//go:generate go test -run TestCHeaderIsCurrent . -update
