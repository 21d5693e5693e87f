# `make` leaves a prefix in target/dist. It needs Rust and a C compiler, and for io_demo C++.
# A cross build names a RUST_TARGET, with CC and CXX to match, and lands in target/RUST_TARGET/dist.

CARGO ?= cargo
# The C compiler knows which binutils suit its target.
OBJCOPY ?= $(shell $(CC) -print-prog-name=objcopy)
NM ?= $(shell $(CC) -print-prog-name=nm)
READELF ?= $(shell $(CC) -print-prog-name=readelf)
CFLAGS ?= -O2 -g
CXXFLAGS ?= -O2
WARNINGS := -Wall -Wextra -Werror

BUILD := target
OUT := $(BUILD)$(RUST_TARGET:%=/%)
DIST := $(OUT)/dist
LIB := $(DIST)/lib
BIN := $(DIST)/bin
LIBRARIES := ucp ucs uct ucm ucg

RUST_ARCHIVE := $(OUT)/release/libucp.a
FULL_ARCHIVE := $(OUT)/c/full.a
C_OBJECTS := $(patsubst ffi/c/%.c,$(OUT)/c/%.o,$(wildcard ffi/c/*.c))
HEADERS := $(shell find include -name '*.h' 2>/dev/null)
SYSTEM_LIBRARIES := -pthread -ldl -lrt -lm

cargo_build = $(CARGO) build --target-dir $(BUILD) \
	$(if $(RUST_TARGET),--target $(RUST_TARGET) --config 'target.$(RUST_TARGET).linker="$(CC)"')

.PHONY: all library tools headers check-headers test-abi test-ucs clean FORCE
.DELETE_ON_ERROR:

all: library tools

library: $(foreach suffix,a so so.0 so.0.0.0,$(LIBRARIES:%=$(LIB)/lib%.$(suffix))) \
	$(HEADERS:%=$(DIST)/%)

# Only Cargo knows whether the archive is stale. It leaves a fresh one untouched.
$(RUST_ARCHIVE): FORCE
	$(cargo_build) --release --package ferrolane-ffi

$(OUT)/c/%.o: ffi/c/%.c $(HEADERS)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(WARNINGS) -fPIC -ffunction-sections -Iinclude -c $< -o $@

# Rust's own objects carry bitcode, on which an older LLVM plugin of binutils would choke.
$(FULL_ARCHIVE): $(RUST_ARCHIVE) $(C_OBJECTS)
	@mkdir -p $(@D)
	$(OBJCOPY) --remove-section=.llvmbc --remove-section=.llvmcmd $< $@
	$(AR) rs $@ $(C_OBJECTS)

# What users link statically is one object, in which only the API is global, so that Rust's runtime
# cannot clash with another copy. Its COMDAT groups are dissolved: a linker would drop them in
# favour of that copy's, along with our local symbols in them.
EXPORTS := $(LIBRARIES:%=ffi/exports/%.map)
$(OUT)/c/api: $(FULL_ARCHIVE) $(EXPORTS)
	sed -n 's/^ *global://p' $(EXPORTS) | tr -d ';' | xargs -n1 | sed 's/\*/.*/' >$@.patterns
	$(NM) --extern-only --defined-only $< 2>/dev/null | awk '{ print $$3 }' | grep -xf $@.patterns >$@

$(OUT)/c/ferrolane.o: $(FULL_ARCHIVE) $(OUT)/c/api Makefile
	$(CC) -r -nostdlib -o $@ -Wl,--gc-sections,--force-group-allocation \
		$$(sed 's/^/-u /' $(OUT)/c/api) $<
	$(OBJCOPY) --keep-global-symbols=$(OUT)/c/api --remove-section=.llvm_addrsig $@

$(LIB)/libucp.a: $(OUT)/c/ferrolane.o
	@mkdir -p $(@D) && rm -f $@
	$(AR) rcs $@ $<

# Whichever archive a link names first supplies everything, so any choice and order of them works.
$(LIB)/lib%.a: | $(LIB)/libucp.a
	ln -sf libucp.a $@

# Each shared library keeps the part of the archive that its exports reach.
$(LIB)/lib%.so.0.0.0: $(FULL_ARCHIVE) ffi/exports/%.map Makefile
	@mkdir -p $(@D)
	$(CHECK_$*)
	$(CC) $(LDFLAGS) -shared -o $@ -Wl,-soname,lib$*.so.0 -Wl,--version-script,ffi/exports/$*.map \
		-static-libgcc -Wl,--gc-sections,-z,defs,-z,relro,-z,now,-z,noexecstack \
		-Wl,--whole-archive $< -Wl,--no-whole-archive $(LINK_$*) -Wl,--as-needed $(SYSTEM_LIBRARIES)

# UCC's UCP plugin calls pow without linking libm, and loads only because libucs brings it in.
LINK_ucs = -Wl,--no-as-needed -lm

# Some programs link libucp alone and still call ucs functions. The service thread outlives any
# dlclose, so the code must stay mapped.
LINK_ucp = -Wl,--no-as-needed $(LIB)/libucs.so.0 -Wl,--enable-new-dtags,-rpath,'$$ORIGIN' \
	-Wl,-Bsymbolic-functions,-z,nodelete $(if $(inserts_sections),-T ffi/rare.ld)
inserts_sections = $(shell $(CC) $(LDFLAGS) -Wl,--version 2>/dev/null | grep -E '^(GNU ld|.*LLD) ')
CHECK_ucp = READELF=$(READELF) ffi/check-rare $<
$(LIB)/libucp.so.0.0.0: ffi/rare.ld ffi/check-rare | $(LIB)/libucs.so.0

# The collectives' code lives in libucp, with the state that it needs.
$(OUT)/c/ucg_table.o: ffi/c/ucg/calls.h
$(LIB)/libucg.so.0.0.0: ffi/c/ucg/library.c ffi/c/ucg/calls.h ffi/exports/ucg.map $(LIB)/libucp.so.0
	$(CC) $(CFLAGS) $(WARNINGS) $(LDFLAGS) -fPIC -Iinclude -shared -o $@ $< -Wl,-soname,libucg.so.0 \
		-Wl,--version-script,ffi/exports/ucg.map,-z,defs,-z,relro,-z,now,-z,noexecstack \
		$(LIB)/libucp.so.0 -Wl,--enable-new-dtags,-rpath,'$$ORIGIN'

$(LIB)/lib%.so.0: $(LIB)/lib%.so.0.0.0
	ln -sf $(<F) $@

$(LIB)/lib%.so: | $(LIB)/lib%.so.0
	ln -sf $(@F).0 $@

$(DIST)/include/%.h: include/%.h
	@mkdir -p $(@D)
	@cp $< $@

RUST_TOOLS := ucx_perftest ucx_info ferrolane
IO_DEMO := $(wildcard c-examples/io_demo/*)
HAS_CXX := $(shell command -v $(firstword $(CXX)))

tools: $(RUST_TOOLS:%=$(BIN)/%) $(if $(HAS_CXX),$(BIN)/io_demo) | library
	$(if $(HAS_CXX),,@echo "io_demo was left out, because the C++ compiler $(CXX) is missing")

$(RUST_TOOLS:%=$(OUT)/tools/%): rust-tools ;
.PHONY: rust-tools
rust-tools:
	$(cargo_build) --profile tools --package ferrolane-tools

$(RUST_TOOLS:%=$(BIN)/%): $(BIN)/%: $(OUT)/tools/%
	install -D $< $@

# One translation unit reads the standard headers once, which halves the time.
$(BIN)/io_demo: $(IO_DEMO) $(HEADERS) | library
	@mkdir -p $(@D)
	printf '#include "%s"\n' $(filter %.cc,$^) | $(CXX) -std=c++17 $(CXXFLAGS) $(WARNINGS) \
		-I. -Iinclude -x c++ - -o $@ $(LDFLAGS) -L$(LIB) -lucp -lucs \
		-Wl,--enable-new-dtags,-rpath,'$$ORIGIN/../lib'

headers check-headers:
	$(CARGO) run --quiet --package xtask --target-dir $(BUILD) -- $@

test-abi: library
	tests/abi/run $(DIST)

test-ucs: library
	tests/ucs/run $(DIST)

clean:
	rm -rf $(BUILD)

include packaging/packaging.mk
-include tests/tests.mk
-include tests/fuzz.mk
-include tests/injection.mk
-include tests/verbs.mk
-include tests/embedded.mk
-include tests/embedded-uart.mk
-include tests/aarch64.mk
-include bench/bench.mk
-include tests/tools.mk
-include tests/rust.mk
-include tests/install.mk
