# SPDX-License-Identifier: MPL-2.0
# Builds the C example against the installed plugin. LDFLAGS may name a folder that holds libcuda.so.1.
OUT ?= build

.PHONY: all
all: $(OUT)/invert $(OUT)/invert.ptx

$(OUT)/invert: invert.c | $(OUT)
	$(CC) -std=c2x -Wall -Wextra -Werror $< -o $@ $(LDFLAGS) $$(pkg-config --cflags --libs gstrscuda) -l:libcuda.so.1

# With a CUDA toolkit, `nvcc -ptx` does the same.
$(OUT)/%.ptx: %.cu | $(OUT)
	clang -x cuda --cuda-device-only -nocudainc -nocudalib --cuda-gpu-arch=sm_50 -O3 -S -Wno-unknown-cuda-version \
		-include __clang_cuda_builtin_vars.h '-D__global__=__attribute__((global))' -I../bindings/c $< -o $@

$(OUT):
	mkdir -p $@
