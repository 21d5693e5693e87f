# The tests of the tools. Included by the Makefile, after tests.mk.
#
#   MORE_MPIS      prefixes of further MPIs for test-tools-run and -hosts, such as conda environments
#   SOAK_SECONDS   how long `make soak` runs

SOAK_SECONDS ?= 600
export MORE_MPIS

tools_out := target/tests/tools
tools_suites := perftest info io-demo run hosts inspect
tools_helpers := $(addprefix $(tools_out)/,corrupt.so stuck elsewhere/program)

test_packages += jq g++
test_targets += test-tools test-users

.PHONY: test-tools $(tools_suites:%=test-tools-%) test-users soak

test-tools: $(tools_suites:%=test-tools-%)

$(tools_suites:%=test-tools-%): test-tools-%: all $(tools_helpers)
	@tests/tools/$* $(abspath $(DIST) $(tools_out))

# What takes Yama or a second user, in one boot of the guest of the verbs tests.
test-users: all $(tools_out)/attach
	@tests/install-packages qemu-system-x86 busybox-static kmod iproute2 ibverbs-providers \
	    hostname acl mpich openmpi-bin
	@tests/users/run $(abspath $(DIST) $(tools_out))

soak: all
	@tests/tools/soak $(DIST) $(SOAK_SECONDS)

tools_cc = $(CC) -std=gnu11 -O2 -g $(WARNINGS) -D_GNU_SOURCE -Iinclude -o $@ $<

$(tools_out)/corrupt.so: tests/tools/corrupt.c $(HEADERS)
	@mkdir -p $(@D)
	$(tools_cc) -shared -fPIC -ldl

$(tools_out)/stuck: tests/tools/stuck.c $(HEADERS) | library
	@mkdir -p $(@D)
	$(tools_cc) -L$(LIB) -lucp -lucs -Wl,-rpath,$(abspath $(LIB))

$(tools_out)/attach: tests/users/attach.c $(HEADERS) | library
	@mkdir -p $(@D)
	$(tools_cc) -L$(LIB) -lucp -lucs

# It has an RPATH to a library of its own, as conda's programs do.
$(tools_out)/elsewhere/program: tests/tools/elsewhere.c $(HEADERS)
	@mkdir -p $(@D)
	$(CC) $(WARNINGS) -Iinclude -DLIBRARY -shared -fPIC -Wl,-soname,libucp.so.0 -o $(@D)/libucp.so.0 $<
	$(tools_cc) $(@D)/libucp.so.0 -Wl,--disable-new-dtags,-rpath,'$$ORIGIN'

lint-c: $(tools_helpers) $(tools_out)/attach
