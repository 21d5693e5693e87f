# A board in QEMU and a Linux program, joined by a noisy serial line. Included after embedded.mk.

uart_example := c-examples/embedded/uart
uart_firmware := $(firmware)/$(uart_example)/firmware.core0.elf
uart_programs := $(test_out)/$(uart_example)/linux $(test_out)/tests/embedded/uart_limits

.PHONY: test-embedded-uart

$(uart_firmware): $(board_library) $(uart_example)/protocol.h
$(uart_firmware): firmware_stack := 4096

$(uart_programs): $(test_out)/%: %.c $(wildcard $(uart_example)/*.h) | $(test_library)
	@mkdir -p $(@D)
	$(CC) $(test_cflags) $(test_headers) -Ic-examples/embedded -o $@ $< $(test_ldflags)

test-embedded: test-embedded-uart

# With the whole workspace selected, Cargo reuses what `test-rust` has built.
test-embedded-uart: $(uart_firmware) $(uart_programs)
	$(CARGO) build --quiet --workspace --example noisy_cable --target-dir $(BUILD)
	@tests/embedded/run-uart $(BUILD)/debug/examples/noisy_cable $^

lint-c: $(uart_programs)
