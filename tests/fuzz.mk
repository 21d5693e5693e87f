# The simulator and the fuzzers. `cargo test` runs the first seeds and replays the corpus.
#
#   SEEDS          the first seed and how many, for `make sim`
#   FUZZ_SECONDS   how long each target of `make fuzz` runs

SEEDS ?= 0 100000
FUZZ_SECONDS ?= 600

fuzz_targets := $(basename $(notdir $(wildcard fuzz/targets/*.rs)))

.PHONY: sim test-planted-bugs fuzz fuzz-tools $(fuzz_targets:%=fuzz-%)

sim:
	cargo run -p ferrolane-sim -- $(SEEDS)

test-planted-bugs:
	@tests/sim/planted-bugs

fuzz: $(fuzz_targets:%=fuzz-%)

# libFuzzer is C++. cargo-fuzz builds only with the versions in its own lock file.
fuzz-tools:
	@command -v $(firstword $(CXX)) >/dev/null || tests/install-packages g++
	@$(CARGO) fuzz --version >/dev/null 2>&1 || $(CARGO) install --locked cargo-fuzz

# New inputs go to the first folder, so the committed corpus stays small. The address sanitizer
# needs RUSTC_BOOTSTRAP on a stable compiler.
$(fuzz_targets:%=fuzz-%): fuzz-%: fuzz-tools
	@mkdir -p target/fuzz/$*
	RUSTC_BOOTSTRAP=1 $(CARGO) fuzz run --debug-assertions --codegen-units 4 $* target/fuzz/$* \
	    fuzz/corpus/$* -- -max_total_time=$(FUZZ_SECONDS) -max_len=1024 -timeout=20
