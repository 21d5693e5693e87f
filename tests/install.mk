# The tests of installations. Included by the Makefile, after tests.mk.
#
#   test-install          uses the library from `make install`, the tarball and the .deb
#   test-install-clone    builds a fresh clone as a user who is not root, and installs it
#   test-mpi-from-source  builds MPICH and Open MPI on an installation, and runs jobs on them
#
# The last two are too slow for `make test`. The MPIs stay in MPI_CACHE for the next run.

MPI_CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/ferrolane/mpi

install_packages := cmake pkg-config g++ dpkg-dev iproute2 libucx0 libucx-dev ucx-utils
test_packages += $(install_packages)
test_targets += test-install

.PHONY: test-install test-install-clone test-mpi-from-source

test-install:
	@tests/install-packages $(install_packages)
	@$(MAKE) --no-print-directory package
	@tests/install/run $(PACKAGES)

test-install-clone:
	@tests/install-packages $(install_packages) git
	@tests/install/clone

test-mpi-from-source:
	@tests/install-packages g++ pkg-config xz-utils iproute2 hostname libhwloc-dev libevent-dev \
	    libpmix-dev zlib1g-dev
	@$(MAKE) --no-print-directory install DESTDIR= PREFIX=$(abspath $(MPI_CACHE))/ucx
	@+tests/mpi/from-source/build mpich $(abspath $(MPI_CACHE))
	@+tests/mpi/from-source/build openmpi $(abspath $(MPI_CACHE))
	@tests/mpi/from-source/run $(abspath $(MPI_CACHE))

.PHONY: lint-consumers
lint-c: lint-consumers
lint-consumers:
	oshcc $(WARNINGS) -fsyntax-only tests/mpi/from-source/shmem.c
	$(CXX) -std=c++17 $(WARNINGS) -Iinclude -fsyntax-only c-examples/cmake/loopback.cc
