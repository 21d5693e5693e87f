# Seeded fault injection into the real library. Included by the Makefile, after tests.mk.
#
#   INJECTION_SECONDS   how long `make injection` runs
#   INJECTION_SEED      its first seed
#   INJECTION_REPEAT    if not 0, it runs only that seed, this many times

INJECTION_SECONDS ?= 600
INJECTION_SEED ?= 1000
INJECTION_REPEAT ?= 0

injection_program := $(test_out)/injection/injection
injection_objects := $(patsubst tests/%.c,$(test_out)/%.o,$(wildcard tests/injection/*.c)) \
                     $(test_out)/injection/util.o

test_targets += test-injection

.PHONY: test-injection injection

test-injection: $(injection_program)
	@tests/injection/run $< 0 200 0 0

injection: $(injection_program)
	@tests/injection/run $< $(INJECTION_SEED) 0 $(INJECTION_SECONDS) $(INJECTION_REPEAT)

lint-c: $(injection_objects)

define compile_injection
@mkdir -p $(@D)
@echo "CC $<"
@$(CC) $(test_cflags) -Wno-unused-parameter -Wno-missing-field-initializers -D_GNU_SOURCE \
    -ffunction-sections -Itests/api/harness $(test_headers) -c -o $@ $<
endef

$(test_out)/injection/%.o: tests/injection/%.c | $(test_library)
	$(compile_injection)

$(test_out)/injection/util.o: tests/api/harness/util.c | $(test_library)
	$(compile_injection)

# Of the scenarios' harness it takes the payloads and the clock, and the linker drops the rest.
$(injection_program): $(injection_objects)
	@$(CC) -pthread -o $@ $^ -Wl,--gc-sections $(test_ldflags) -ldl

-include $(injection_objects:.o=.d)
