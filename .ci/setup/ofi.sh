# Debian has libfabric 1, and conda-forge libfabric 2.
if [[ ! ${YONDER_TEST_LIBFABRIC2:-} ]]; then
	micromamba create --yes --quiet --prefix "$scratch/libfabric2" --override-channels --channel conda-forge 'libfabric=2'
	export YONDER_TEST_LIBFABRIC2=$scratch/libfabric2/lib/libfabric.so.1
fi
