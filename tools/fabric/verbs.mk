# These need root, and the Debian packages that their scripts name.

.PHONY: test-verbs race-ofi
test-verbs: ## run the conformance suite, the RDMA tests and FT over verbs, on soft RoCE in QEMU (PARTS)
	@tools/fabric/verbs.sh $(PARTS)

race-ofi: ## compare ping-pongs with fi_pingpong (PROVIDER, ROUNDS)
	@unshare --net tools/fabric/pingpong.sh '$(or $(PROVIDER),tcp;ofi_rxm)' '$(ROUNDS)'
