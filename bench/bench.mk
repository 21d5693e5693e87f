# `make bench` measures Ferrolane beside a peer, on two cores that have nothing else to do.
#
#   PEER       the folder with the peer's libucp.so.0; the system's UCX by default
#   SECTIONS   any of rows, sweep, mpi, crowd, failover, threads and scale; all by default
#   CHART      a file for the sweep as an SVG chart
#
# `make bench-instructions` counts the instructions of the shortest operations, in UCP_PREFIX.

PEER ?= /usr/lib/$(shell $(CC) -print-multiarch)
bench_out := $(BUILD)/bench
bench_cflags := -std=gnu11 -O2 -g $(WARNINGS) -Wno-unused-parameter

$(bench_out)/ucp_cases: bench/ucp_cases.c bench/harness.h bench/payload.h | library
	@mkdir -p $(@D)
	$(CC) $(bench_cflags) -I$(DIST)/include -o $@ $< -L$(LIB) -Wl,-rpath-link,$(LIB) -lucp -pthread

$(bench_out)/mpi_cases: bench/mpi_cases.c bench/payload.h
	@mkdir -p $(@D)
	mpicc.openmpi $(bench_cflags) -o $@ $<

.PHONY: bench bench-programs bench-instructions
bench-programs: $(bench_out)/ucp_cases $(bench_out)/mpi_cases
lint-c: bench-programs

bench:
	@tests/install-packages iproute2 openmpi-bin libopenmpi-dev libucx0
	@$(MAKE) --no-print-directory bench-programs
	$(CARGO) run --quiet --package ferrolane-bench -- \
		$(abspath $(bench_out)) $(abspath $(LIB)) $(abspath $(PEER)) $(SECTIONS)

# It is linked against the prefix that it measures, so that no other has to be built.
bench-instructions: $(test_library)
	@tests/install-packages valgrind
	@mkdir -p $(bench_out)
	@$(CC) $(bench_cflags) -Iinclude -o $(bench_out)/instructions bench/instructions.c \
		-L$(UCP_PREFIX)/lib -Wl,-rpath-link,$(UCP_PREFIX)/lib -lucp
	@bench/instructions $(bench_out)/instructions $(abspath $(UCP_PREFIX))

.PHONY: lint-instructions
lint-c: lint-instructions
lint-instructions:
	@tests/install-packages valgrind
	$(CC) $(bench_cflags) -Iinclude -fsyntax-only bench/instructions.c
