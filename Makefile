# The library and the command need only `go build`. These targets are for work that needs other programs.

.PHONY: help
help: ## list the targets
	@grep -hE '^[a-z-]+:.*## ' $(MAKEFILE_LIST) | sed -E 's/:.*## /\t/' | expand -t 14

include $(wildcard */*.mk tools/*/*.mk)
