# SPDX-License-Identifier: MPL-2.0
# Builds the C example against the installed plugin. LDFLAGS may name a folder that holds libcuda.so.1.
OUT ?= build

.PHONY: all
all: $(OUT)/invert $(OUT)/invert.ptx

$(OUT)/invert: invert.c | $(OUT)
	$(CC) -std=c2x -Wall -Wextra -Werror $< -o $@ $(LDFLAGS) $$(pkg-config --cflags --libs gstrscuda) -l:libcuda.so.1

$(OUT)/invert.ptx: invert.cu | $(OUT)
	clang -x cuda -std=c++17 --cuda-device-only -nocudainc -nocudalib --cuda-gpu-arch=sm_50 -O3 -S \
		-Wno-unknown-cuda-version -I../src/kernels/device/gpu $< -o $@

$(OUT):
	mkdir -p $@
