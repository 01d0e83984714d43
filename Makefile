# Every command installs what it needs first (tools/setup). docs/development.md describes them.
export MILLRACE_TOOLCHAIN ?= $(HOME)/.cache/millrace/toolchain
export PATH := $(subst $() ,:,$(foreach part,compiler jdk python kubernetes,$(MILLRACE_TOOLCHAIN)/$(part)/bin)):$(PATH)

# A compiler takes up to 1.5 GiB, so memory can be the limit rather than cores.
JOBS ?= $(shell awk -v cores=$$(nproc) \
  '/MemTotal/ { fit = int($$2 / 1500000); print fit < 1 ? 1 : fit < cores ? fit : cores }' /proc/meminfo)
PYTHON := $(MILLRACE_TOOLCHAIN)/python/bin/python
PYTEST := $(PYTHON) -m pytest $(if $(K),-k '$(K)')
# The tests mostly wait, so there are more processes than cores.
TEST_JOBS ?= $(shell echo $$(($(JOBS) < 6 ? $(JOBS) + 2 : 8)))
SIDE_BY_SIDE := -n $(TEST_JOBS) --dist loadgroup --no-loadscope-reorder
REPORTS := $(CURDIR)/build/reports

# $(call configure,FOLDER,OPTIONS). The toolchain has its own compiler only where apt was out of reach.
COMPILER := $(MILLRACE_TOOLCHAIN)/compiler
configure = test -f $(1)/build.ninja || { \
  test ! -d $(COMPILER) || export CXXFLAGS="-isystem $(COMPILER)/include" \
    LDFLAGS="-L$(COMPILER)/lib -Wl,-rpath,$(MILLRACE_TOOLCHAIN)/env/lib:$(COMPILER)/lib"; \
  cmake -S . -B $(1) -G Ninja -DCMAKE_PREFIX_PATH=$(MILLRACE_TOOLCHAIN)/env $(2); }

.PHONY: build configure programs tuned package release servers test unit integration e2e demo bench parity chaos fuzz sanitize soak lint format generate clean
.NOTPARALLEL:

build: configure
	cmake --build build -j $(JOBS)

configure:
	@tools/setup build
	@$(call configure,build)

programs: configure
	cmake --build build -j $(JOBS) --target millrace millrace-operator millrace_library

package: programs
	@tools/setup package
	tools/package

# The same `millrace`, compiled twice: first to count where records go, and then for those paths, as one whole.
TUNED := build-tuned/millrace
tuned: build servers $(TUNED)

$(TUNED): build/bin/millrace
	@$(call configure,build-tuned,-DMILLRACE_TESTS=OFF)
	cmake build-tuned -DMILLRACE_PROFILE=generate
	cmake --build build-tuned -j $(JOBS) --target millrace
	find build-tuned -name '*.gcda' -delete
	MILLRACE_PROGRAM=build-tuned/bin/millrace $(PYTHON) -m tests.bench.training
	test -n "$$(find build-tuned -name '*.gcda')"
	cmake build-tuned -DMILLRACE_PROFILE=use
	cmake --build build-tuned -j $(JOBS) --target millrace
	cp build-tuned/bin/millrace $@

release: tuned
	tools/package $(TUNED)

servers:
	@tools/setup python java minio clouds prometheus kubernetes package

# Runs both suites whatever the first one finds, and ends with one count for all.
test: build servers
	@rm -rf $(REPORTS)
	@GTEST_OUTPUT=xml:$(REPORTS)/ ctest --test-dir build --output-on-failure -j $(JOBS); unit=$$?; \
	  $(PYTEST) $(SIDE_BY_SIDE) --junitxml $(REPORTS)/pytest.xml; \
	  $(PYTHON) tools/count_tests.py $(REPORTS) $$unit $$?

unit: build
	ctest --test-dir build --output-on-failure -j $(JOBS)

integration e2e: build servers
	$(PYTEST) $(SIDE_BY_SIDE) tests/$@

soak: build servers
	@tools/setup apicurio flink oldest_kafka newest_kafka
	$(PYTEST) -m soak

demo: programs servers
	$(PYTHON) -m tests.e2e.demo

PROGRAM ?= $(TUNED)
bench: build servers $(PROGRAM)
	MILLRACE_PROGRAM=$(PROGRAM) $(PYTHON) -m tests.bench $(B)

parity: build servers
	$(PYTHON) -m tests.parity $(if $(SEED),--seed $(SEED))

chaos: configure servers
	@tools/setup newest_kafka
	cmake --build build -j $(JOBS) --target millrace-faulty millrace-simulate millrace-simulate-data \
	  millrace-simulate-operator
	$(PYTHON) -m tests.chaos $(if $(SEED),--seed $(SEED))

fuzz: configure
	@tools/setup python fuzz
	cmake --build build -j $(JOBS) --target millrace_engine millrace_backup millrace_wire
	@test -f build-fuzz/build.ninja || cmake -S tests/fuzz -B build-fuzz -G Ninja -DCMAKE_CXX_COMPILER=clang++-16 \
	  -DCMAKE_PREFIX_PATH=$(MILLRACE_TOOLCHAIN)/env -DMILLRACE_BUILD=$(CURDIR)/build
	cmake --build build-fuzz -j $(JOBS)
	$(PYTHON) -m tests.fuzz --jobs $(JOBS) $(if $(FUZZ_SECONDS),--seconds $(FUZZ_SECONDS)) $(T)

sanitize: sanitize-thread sanitize-address

SANITIZED_TESTS := wire_test runtime_test assignment_test state_test backup_test
sanitize-thread: SANITIZERS := thread
sanitize-address: SANITIZERS := address,undefined
sanitize-thread sanitize-address: sanitize-%: servers
	@tools/setup build
	@$(call configure,build-$*,-DMILLRACE_SANITIZE=$(SANITIZERS))
	cmake --build build-$* -j $(JOBS) --target millrace millrace-faulty query-app $(SANITIZED_TESTS)
	tools/sanitize build-$* $(SANITIZED_TESTS)

lint: configure
	@tools/setup python lint
	tools/lint

format:
	@tools/setup python lint
	tools/lint --format

# The spec comes first, since the program that prints the status's schema is compiled with its C++.
generate: configure
	@tools/setup python
	$(PYTHON) -m tools.generate spec
	cmake --build build -j $(JOBS) --target status-schemas
	$(PYTHON) -m tools.generate status build/bin/status-schemas

clean:
	rm -rf build build-*/
