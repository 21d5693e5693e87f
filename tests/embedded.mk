# The library for a board, and firmware that runs on it in QEMU. Included by the Makefile.
#
#   make embedded TARGET=thumbv7em-none-eabihf     leaves target/embedded/TARGET/libucp.a
#   make embedded TARGET=... LOG=y                 with log lines, in target/embedded/TARGET+log

TARGET ?= thumbv7em-none-eabihf

embedded_out := $(BUILD)/embedded
board_target := thumbv8m.main-none-eabi
riscv_target := riscv32imac-unknown-none-elf
embedded_packages := gcc-arm-none-eabi qemu-system-arm
board_cargo := CARGO='$(CARGO)' tests/embedded/cargo-for $(embedded_out)/rust-src

.PHONY: embedded embedded-tools test-embedded test-embedded-cores test-embedded-calls lint-embedded
.PRECIOUS: $(embedded_out)/%/libucp.a

embedded: $(embedded_out)/$(TARGET)$(if $(filter y,$(LOG)),+log)/libucp.a

$(embedded_out)/%/libucp.a: FORCE
	$(board_cargo) $(*:+log=) build --profile embedded --package ferrolane-ffi \
	    $(if $(filter %+log,$*),--features log) --target-dir $(@D)/cargo
	@cp -u $(@D)/cargo/$(*:+log=)/embedded/libucp.a $@

embedded-tools:
	@tests/install-packages $(embedded_packages)

# ---- Firmware for mps2-an521. NAME.core0.elf and NAME.core1.elf are made from NAME.c.

board_cc := arm-none-eabi-gcc -mcpu=cortex-m33 -mthumb -mfloat-abi=soft
# No C library is in reach, neither its headers nor its code.
board_cflags = -std=gnu11 -Os -g $(WARNINGS) -ffreestanding -ffunction-sections -fdata-sections \
               -nostdinc -isystem "$$($(board_cc) -print-file-name=include)" -Iinclude -Ic-examples/embedded
board_files := $(wildcard c-examples/embedded/board/*)
board_library := $(embedded_out)/$(board_target)/libucp.a
board_log_library := $(embedded_out)/$(board_target)+log/libucp.a
firmware := $(embedded_out)/firmware

# A firmware names its library as a prerequisite, and may set these.
firmware_stack := 8192
firmware_flags :=

define link_firmware
@mkdir -p $(@D)
$(board_cc) $(board_cflags) $(firmware_flags) -nostdlib -o $@ $(filter %.c,$^) $(filter %.a,$^) \
    -Wl,--defsym=CORE=$1,--defsym=STACK=$(firmware_stack),--gc-sections,-z,noexecstack \
    -T $(filter %.ld,$^)
endef

$(firmware)/%.core0.elf: %.c $(board_files) $(HEADERS) | embedded-tools
	$(call link_firmware,0)

$(firmware)/%.core1.elf: %.c $(board_files) $(HEADERS) | embedded-tools
	$(call link_firmware,1)

both_cores = $(firmware)/$1.core0.elf $(firmware)/$1.core1.elf

two_cores := $(call both_cores,c-examples/embedded/two_cores)
$(two_cores): $(board_library)
$(two_cores): firmware_stack := 2048

calls := $(call both_cores,tests/embedded/calls/main)
$(calls): $(wildcard tests/embedded/calls/*) $(board_log_library)

test-embedded: test-embedded-cores test-embedded-calls

test-embedded-calls: $(calls)
	@tests/embedded/check-headers $(board_cc)
	@tests/embedded/run-cores $(calls)

test-embedded-cores: $(two_cores) $(embedded_out)/$(riscv_target)/libucp.a
	@tests/embedded/run-cores $(two_cores)
	@tests/embedded/check-size 49152 16384 $(two_cores)

lint: lint-embedded

lint-embedded:
	$(board_cargo) $(board_target) clippy --package ferrolane-ffi --target-dir $(embedded_out)/lint \
	    -- -D warnings
