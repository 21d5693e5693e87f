# Completes the prefix, installs it and packs it. Included by the Makefile.
#
#   PREFIX    where `make install` and `make uninstall` work
#   DESTDIR   a folder that stands in for the root, to stage an installation

PREFIX ?= /usr/local
PACKAGES := $(OUT)/package
DOC := $(DIST)/share/doc/ferrolane

VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
api_version = $(shell sed -n 's/^.define UCP_API_$1 //p' include/ucp/api/ucp_version.h)
UCX_VERSION := $(call api_version,MAJOR).$(call api_version,MINOR).0

pkgconfig_files := $(patsubst %,$(LIB)/pkgconfig/%.pc,ucx ucx-ucs ucx-uct ucx-ucg)
cmake_files := $(patsubst packaging/cmake/%,$(LIB)/cmake/ucx/%,$(wildcard packaging/cmake/*))
documents := $(addprefix $(DOC)/,LICENSE README.md $(shell find docs c-examples -name build -prune -o -type f -print))
# The whole prefix gets installed, so copies must not outlive their originals.
orphans = $(filter-out $(HEADERS:%=$(DIST)/%) $(documents) $(DOC)/THIRD-PARTY%, \
                       $(shell find $(DIST)/include $(DOC) -type f))

.PHONY: install uninstall package built

# It marks the time of the last whole build.
build_stamp := $(OUT)/built
all: $(pkgconfig_files) $(cmake_files) $(documents) $(DOC)/THIRD-PARTY
	@rm -f $(orphans) && touch $(build_stamp)

fill_in = sed -e 's/@VERSION@/$(VERSION)/; s/@UCX_VERSION@/$(UCX_VERSION)/' \
              -e 's/@SYSTEM_LIBRARIES@/$(SYSTEM_LIBRARIES)/'
filled_from := Makefile packaging/packaging.mk Cargo.toml include/ucp/api/ucp_version.h

$(pkgconfig_files): $(LIB)/%.pc: packaging/pkgconfig/common packaging/%.pc $(filled_from)
	@mkdir -p $(@D)
	@$(fill_in) $< packaging/$*.pc >$@

$(cmake_files): $(LIB)/cmake/ucx/%: packaging/cmake/% $(filled_from)
	@mkdir -p $(@D)
	@$(fill_in) $< >$@

$(documents): $(DOC)/%: %
	@install -D -m 644 $< $@

$(DOC)/THIRD-PARTY: packaging/notices Cargo.lock $(RUST_ARCHIVE)
	CARGO='$(CARGO)' $< $(@D) $(or $(RUST_TARGET),host)

# Under sudo there may be no Cargo, and a build would leave root's files in the user's folder.
may_build = $(shell command -v $(firstword $(CARGO)) >/dev/null && \
                    { [ ! -e $(BUILD) ] || [ -O $(BUILD) ]; } && echo y)
sources := Makefile Cargo.toml Cargo.lock core/src backend/src ffi include tools/src packaging

built: $(if $(may_build),all)
	@[ -e $(build_stamp) ] && [ -z "$$(find $(sources) -type f -newer $(build_stamp))" ] || \
	    { echo "The build is missing or out of date. Run make first, as the user who has Cargo."; exit 1; }

# The shell sees the paths as variables, so they may hold spaces and quotes.
install uninstall: export PREFIX := $(PREFIX)
install uninstall: export DESTDIR := $(DESTDIR)

install: built
	@packaging/install $(DIST) "$$DESTDIR" "$$PREFIX"

uninstall:
	@packaging/install --remove "$$DESTDIR" "$$PREFIX"

package: built
	@CC='$(CC)' OBJCOPY='$(OBJCOPY)' packaging/pack $(DIST) $(VERSION) $(PACKAGES)
