# The demo, the tests and the linters. Included by the Makefile.
#
#   UCP_PREFIX   the installation under test; another UCX 1.22 serves for comparison
#   ONLY         a glob that picks cases of test-api, test-examples or test-mpi by name

UCP_PREFIX ?= target/dist
export ONLY

test_prefix := $(abspath $(UCP_PREFIX))
test_out := target/tests/$(notdir $(test_prefix))
test_library := $(if $(filter $(abspath target/dist),$(test_prefix)),library)
# Warnings count in our own headers, but not in those of another installation.
test_headers := $(if $(test_library),-I,-isystem )$(test_prefix)/include
test_cflags := -std=gnu11 -O2 -g -Wall -Wextra -Werror -MMD -MP
test_ldflags := -L$(test_prefix)/lib -Wl,-rpath,$(test_prefix)/lib -lucp -lucs

verbs_abi_packages := libibverbs-dev librdmacm-dev libclang-dev pkg-config
test_packages := iproute2 nftables valgrind hostname mpich libmpich-dev openmpi-bin libopenmpi-dev \
                 $(verbs_abi_packages) $(embedded_packages)
lint_packages := shellcheck libmpich-dev mpich libopenmpi-dev openmpi-bin $(verbs_abi_packages)
test_targets := check-docs test-rust test-loom check-headers test-abi test-ucs check-api-coverage \
                test-api test-examples test-ucg test-mpi test-verbs test-planted-bugs test-embedded

.PHONY: demo test lint test-rust test-loom test-examples test-api check-api-coverage test-mpi \
        check-docs

test:
	@tests/install-packages $(test_packages)
	@MAKE='$(MAKE)' tests/run-targets $(test_targets)

test-rust:
	MAKEFLAGS= MFLAGS= $(CARGO) test --workspace

test-loom:
	CARGO_PROFILE_RELEASE_LTO=off CARGO_PROFILE_RELEASE_OPT_LEVEL=0 RUSTFLAGS="--cfg loom" \
	    $(CARGO) test -p ferrolane-core --release --test loom --target-dir target/loom

check-docs:
	@tests/check-docs

# ---- c-examples

example_programs := $(patsubst %.c,$(test_out)/%,$(filter-out c-examples/ucg%,$(wildcard c-examples/*.c)))

$(example_programs): $(test_out)/%: %.c | $(test_library)
	@mkdir -p $(@D)
	$(CC) $(test_cflags) $(test_headers) -o $@ $< $(test_ldflags)

demo: $(test_out)/c-examples/demo
	UCX_NET_DEVICES=lo $<

test-examples: $(example_programs)
	@tests/run-examples $(test_out)/c-examples

# ---- tests/api: each folder but harness/ is a group, with a target test-api-GROUP

api_objects := $(patsubst tests/%.c,$(test_out)/%.o,$(sort $(wildcard tests/api/*/*.c)))
api_program := $(test_out)/api/scenarios
api_groups := $(filter-out harness,$(notdir $(patsubst %/,%,$(wildcard tests/api/*/))))

# Scenarios share one signature, and their tables leave out the fields that keep their defaults.
$(api_objects): $(test_out)/%.o: tests/%.c | $(test_library)
	@mkdir -p $(@D)
	@echo "CC $<"
	@$(CC) $(test_cflags) -Wno-unused-parameter -Wno-missing-field-initializers -D_GNU_SOURCE \
	    -Itests/api/harness $(test_headers) -c -o $@ $<

# A function that the library lacks fails only the scenarios that call it, and check-api-coverage.
$(api_program): $(api_objects)
	@$(CC) -pthread -o $@ $^ $(test_ldflags) \
	    -Wl,-z,lazy,--export-dynamic,--unresolved-symbols=ignore-in-object-files

test-api: $(api_program)
	@tests/api/run $< "$${ONLY:-*}"

.PHONY: $(api_groups:%=test-api-%)
$(api_groups:%=test-api-%): test-api-%: $(api_program)
	@tests/api/run $< "$*/$${ONLY:-*}"

check-api-coverage: $(api_objects)
	@CC='$(CC)' tests/api/check-coverage $(test_prefix) $^

# ---- tests/mpi: built against the MPIs alone, which find the library under test at run time

mpi_names := $(basename $(notdir $(wildcard tests/mpi/*.c)))
mpi_programs = $(if $(shell command -v mpicc.$1),$(mpi_names:%=$(test_out)/mpi/$1/%))

$(test_out)/mpi/mpich/%: tests/mpi/%.c
	@mkdir -p $(@D)
	mpicc.mpich $(test_cflags) -pthread -o $@ $<

$(test_out)/mpi/openmpi/%: tests/mpi/%.c
	@mkdir -p $(@D)
	mpicc.openmpi $(test_cflags) -pthread -o $@ $<

test-mpi: $(call mpi_programs,mpich) $(call mpi_programs,openmpi) | $(test_library)
	@tests/mpi/run $(test_prefix)/lib $(test_out)/mpi

include tests/ucg.mk

# ---- Linters. Building the C programs is their check, as warnings are errors.

shell_scripts = $(shell grep -rlIE '^\#(!.*\b(ba)?sh$$| shellcheck shell=)' . \
                        --exclude-dir=target --exclude-dir=.git)

.PHONY: lint-c
lint-c: $(example_programs) $(api_objects) $(call mpi_programs,mpich)

lint:
	@tests/install-packages $(lint_packages)
	$(CARGO) fmt --all --check
	$(CARGO) clippy --workspace --all-targets -- -D warnings
	$(CARGO) fmt --all --check --manifest-path tests/verbs-abi/Cargo.toml
	$(call verbs_abi_cargo,clippy) --all-targets -- -D warnings
	RUSTDOCFLAGS="-D warnings" $(CARGO) doc --package ferrolane --no-deps
	shellcheck --external-sources $(shell_scripts)
	@$(MAKE) --no-print-directory lint-c

-include $(wildcard $(test_out)/c-examples/*.d $(test_out)/api/*/*.d $(test_out)/mpi/*/*.d)
