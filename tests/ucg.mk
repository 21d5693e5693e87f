# The tests, the example and the benchmark of the collectives. Included by tests.mk.

ucg_out := $(test_out)/ucg
ucg_sources := $(wildcard tests/ucg/*.c c-examples/ucg*.c)
ucg_programs := $(patsubst %.c,$(ucg_out)/%,$(notdir $(ucg_sources)))
ucg_packages := iproute2 valgrind hostname openmpi-bin libopenmpi-dev

ucg_cc = $(CC)
$(ucg_out)/versus_mpi $(ucg_out)/bench: ucg_cc = mpicc.openmpi

# The tests' callbacks have their signatures from the API.
define build_ucg_program
@mkdir -p $(@D)
$(ucg_cc) $(test_cflags) -Wno-unused-parameter -D_GNU_SOURCE -pthread -Itests/ucg $(test_headers) \
    -o $@ $< -lucg $(test_ldflags) -lm
endef

$(ucg_out)/%: tests/ucg/%.c | $(test_library)
	$(build_ucg_program)

$(ucg_out)/%: c-examples/%.c | $(test_library)
	$(build_ucg_program)

$(ucg_out)/bench: bench/ucg.c | $(test_library)
	$(build_ucg_program)

.PHONY: test-ucg bench bench-ucg ucg-packages
$(ucg_out)/versus_mpi $(ucg_out)/bench: | ucg-packages

ucg-packages:
	@tests/install-packages $(ucg_packages)

test-ucg: $(ucg_programs)
	@tests/ucg/run $(ucg_out)

lint-c: $(ucg_programs) $(ucg_out)/bench

bench: $(if $(SECTIONS),,bench-ucg)

bench-ucg: $(ucg_out)/bench
	@bench/ucg-run $<

-include $(wildcard $(ucg_out)/*.d)
