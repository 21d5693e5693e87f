# The Rust API from outside the workspace. Included by the Makefile, after tests.mk.

rust_out := $(test_out)/rust

test_packages += git
test_targets += test-rust-api

.PHONY: test-rust-api

test-rust-api: $(rust_out)/peer
	@CARGO='$(CARGO)' tests/rust/run $(rust_out)

$(rust_out)/peer: tests/rust/peer.c c-examples/common.h | $(test_library)
	@mkdir -p $(@D)
	$(CC) $(test_cflags) $(test_headers) -o $@ $< $(test_ldflags)

lint-c: $(rust_out)/peer
