# SPDX-License-Identifier: MPL-2.0
OUT ?= ../../target/cuda-sim
KERNELS ?= $(wildcard ../../src/kernels/device/*.cu kernels/*.cu)

ifeq ($(origin CXX),default)
CXX := clang++
endif
MAKEFLAGS += -r -j$(shell nproc)

# Valgrind before 3.20 cannot read clang's DWARF 5.
FLAGS := -std=c++17 -O2 -gline-tables-only -gdwarf-4 -Wall -Wextra -Werror -fPIC -pthread -MMD -MP \
	-fvisibility=hidden -ffp-contract=off -fno-math-errno -fno-strict-aliasing -Ishim -I../../bindings/c
ifneq ($(filter x86_64-%,$(shell $(CXX) -dumpmachine)),)
FLAGS += -mfma -mf16c
endif

OBJECTS := $(patsubst %.cu,$(OUT)/kernels/%.o,$(notdir $(KERNELS))) \
	$(patsubst %.cpp,$(OUT)/%.o,$(wildcard driver/*.cpp ptx/*.cpp))
vpath %.cu $(sort $(dir $(KERNELS)))

LIBRARIES := $(OUT)/libcuda.so $(OUT)/incomplete/libcuda.so $(OUT)/oldest/libcuda.so

.PHONY: all
all: $(LIBRARIES)

$(LIBRARIES): %: | %.1
	ln -sf libcuda.so.1 $@

$(OUT)/libcuda.so.1: driver/exports.map
$(OUT)/incomplete/libcuda.so.1: driver/incomplete.map
$(OUT)/oldest/libcuda.so.1: driver/oldest.map $(OUT)/oldest.o

# The rename keeps a rebuild from disturbing processes that have the library loaded.
$(LIBRARIES:=.1): $(OBJECTS)
	mkdir -p $(@D)
	$(CXX) -shared -pthread -Wl,-soname,libcuda.so.1,-Bsymbolic,-z,defs,-z,nodelete \
		-Wl,--version-script,$(filter %.map,$^) $(filter %.o,$^) -o $@.new
	mv $@.new $@

$(OUT)/%.o: %.cpp Makefile
	mkdir -p $(@D)
	$(CXX) $(FLAGS) -c $< -o $@

# Each kernel uses only a part of the headers that they share.
$(OUT)/kernels/%.o: %.cu Makefile
	mkdir -p $(@D)
	$(CXX) $(FLAGS) -Wno-unused-function -Wno-unused-member-function -Wno-unused-const-variable -Wno-pass-failed \
		-DKERNEL_NAME=$* -DKERNEL_SOURCE='"$<"' -iquote . -c shim/kernel.cpp -o $@

-include $(OBJECTS:.o=.d)
