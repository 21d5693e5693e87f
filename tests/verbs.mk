# The tests of verbs. Included by the Makefile, after tests.mk.
#
#   test-verbs      runs them on Soft-RoCE, in one boot of a guest
#   test-verbs-abi  compares our declarations of libibverbs with its headers
#   check-adapter   runs those that cut no link on this host's adapter, and measures it

verbs_test_packages := libibverbs-dev qemu-system-x86 busybox-static kmod iproute2 nftables \
                       ibverbs-providers hostname mpich libmpich-dev openmpi-bin libopenmpi-dev
verbs_objects := $(patsubst tests/%.c,$(test_out)/%.o,$(wildcard tests/verbs/*.c))
verbs_program := $(test_out)/verbs/scenarios
verbs_datagram := $(test_out)/verbs/send_datagram
verbs_mpi := $(foreach mpi,mpich openmpi,$(test_out)/mpi/$(mpi)/pt2pt)

test_targets += test-verbs-abi

.PHONY: test-verbs test-verbs-abi check-adapter verbs-programs

# A libclang may come without clang's own headers, such as stddef.h. The C compiler has those too.
verbs_abi_cargo = BINDGEN_EXTRA_CLANG_ARGS="-idirafter $$($(CC) -print-file-name=include)" \
    $(CARGO) $1 --locked --manifest-path tests/verbs-abi/Cargo.toml --target-dir $(BUILD)/verbs-abi

test-verbs-abi:
	@tests/install-packages $(verbs_abi_packages)
	$(call verbs_abi_cargo,test)

$(verbs_objects): $(test_out)/%.o: tests/%.c | $(test_library)
	@mkdir -p $(@D)
	@echo "CC $<"
	@$(CC) $(test_cflags) -Wno-unused-parameter -Wno-missing-field-initializers -D_GNU_SOURCE \
	    -Itests/api/harness $(test_headers) -c -o $@ $<

$(verbs_program): $(verbs_objects) $(api_objects)
	@$(CC) -pthread -o $@ $^ $(test_ldflags) -Wl,--export-dynamic

$(verbs_datagram): tests/verbs/raw/send_datagram.c
	@mkdir -p $(@D)
	$(CC) $(test_cflags) -o $@ $< -libverbs

# The guest has no Cargo, and emulation is too slow for a debug build.
verbs-programs: $(verbs_program) $(verbs_datagram) $(verbs_mpi)
	CARGO_PROFILE_RELEASE_LTO=off $(CARGO) test --release --no-run \
	    --package ferrolane --lib --test conformance --test no_allocation --target-dir $(BUILD) \
	    --message-format json-render-diagnostics >$(test_out)/verbs/cargo.json

# A make of its own, since what is built depends on the packages.
test-verbs:
	@tests/install-packages $(verbs_test_packages)
	@$(MAKE) --no-print-directory verbs-programs
	@tests/verbs/run guest $(test_prefix)/lib $(test_out)

check-adapter: $(verbs_program)
	@tests/verbs/run adapter $(test_prefix)/lib $(test_out)

lint-c: $(verbs_objects)

-include $(wildcard $(test_out)/verbs/*.d)
