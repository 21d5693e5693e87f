# The library for aarch64, and its tests under qemu-user. Included by the Makefile, after tests.mk.
# It is slow, so it is not part of `make test`.

aarch64_target := aarch64-unknown-linux-gnu
aarch64_out := $(BUILD)/$(aarch64_target)
aarch64_make = $(MAKE) --no-print-directory RUST_TARGET=$(aarch64_target) CC=aarch64-linux-gnu-gcc \
               UCP_PREFIX=$(aarch64_out)/dist test_out=$(aarch64_out)/tests

.PHONY: test-aarch64 aarch64-programs

aarch64-programs:
	@tests/install-packages gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user iproute2 nftables
	@[ -d "$$(rustc --print sysroot)/lib/rustlib/$(aarch64_target)" ] || rustup target add $(aarch64_target)
	@$(aarch64_make) library
	@$(aarch64_make) $(aarch64_out)/tests/api/scenarios

test-aarch64: aarch64-programs
	@tests/aarch64/run $(aarch64_out)/tests/api/scenarios
