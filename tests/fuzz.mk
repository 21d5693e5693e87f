# The simulator and the fuzzers. `cargo test` runs the first seeds and replays the corpus.
#
#   SEEDS          the first seed and how many, for `make sim`
#   FUZZ_SECONDS   how long each target of `make fuzz` runs

SEEDS ?= 0 100000
FUZZ_SECONDS ?= 600

fuzz_targets := $(basename $(notdir $(wildcard fuzz/targets/*.rs)))

.PHONY: sim test-planted-bugs fuzz $(fuzz_targets:%=fuzz-%)

sim:
	cargo run -p ferrolane-sim -- $(SEEDS)

test-planted-bugs:
	@tests/sim/planted-bugs

fuzz: $(fuzz_targets:%=fuzz-%)

# New inputs go to the first folder, so the committed corpus stays small. The address sanitizer
# needs RUSTC_BOOTSTRAP on a stable compiler.
$(fuzz_targets:%=fuzz-%): fuzz-%:
	@mkdir -p target/fuzz/$*
	RUSTC_BOOTSTRAP=1 cargo fuzz run --debug-assertions --codegen-units 4 $* target/fuzz/$* \
	    fuzz/corpus/$* -- -max_total_time=$(FUZZ_SECONDS) -max_len=1024 -timeout=20
