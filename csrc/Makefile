# Builds the native libraries into OUT. setup.py runs the default target.
OUT ?= ../torchgeom_rep/native
BUILD ?= ../build/objects
NVCC ?= $(shell command -v nvcc || command -v $(CUDA_HOME)/bin/nvcc)
KNOWN_ARCHITECTURES := $(if $(NVCC),$(subst compute_,,$(shell $(NVCC) --list-gpu-arch)))
CUDA_ARCHITECTURES ?= $(filter $(KNOWN_ARCHITECTURES),75 80 86 90 100 120)

ifeq ($(shell uname -m),x86_64)
INSTRUCTION_SETS ?= sse2 avx2 avx512 avx512_vnni
else
INSTRUCTION_SETS ?= neon
endif
FLAGS_avx2 := -mavx2 -mfma -mbmi -mbmi2 -mpopcnt
FLAGS_avx512 := $(FLAGS_avx2) -mavx512f -mavx512vl -mavx512bw -mavx512dq
FLAGS_avx512_vnni := $(FLAGS_avx512) -mavx512vnni

# Without contraction, float64 distances have the same bits on every device.
HOST_FLAGS := -std=c++17 -O3 -fPIC -fvisibility=hidden -fopenmp -ffp-contract=off -fno-math-errno \
  -fno-trapping-math -fno-strict-aliasing -Wall -Wextra -Wno-unknown-pragmas -Wno-uninitialized -Wno-maybe-uninitialized $(CXXFLAGS)
NEWEST := $(lastword $(CUDA_ARCHITECTURES))
DEVICE_FLAGS := -std=c++17 -O3 --fmad=false --extended-lambda -Xcompiler -fPIC,-fvisibility=hidden \
  $(foreach a,$(CUDA_ARCHITECTURES),-gencode arch=compute_$a,code=sm_$a) \
  -gencode arch=compute_$(NEWEST),code=compute_$(NEWEST) $(NVCCFLAGS)

CPU_SOURCES := $(wildcard cpu/*.cpp portable/*.cpp)
CUDA_SOURCES := $(wildcard cuda/*.cu portable/*.cpp)
SHIM := ../tests/shim

.PHONY: all cpu cuda shim
all: cpu $(if $(NVCC),cuda)
cpu: $(INSTRUCTION_SETS:%=$(OUT)/libtg_%.so)
cuda: $(OUT)/libtg_cuda.so
shim: $(BUILD)/libtg_shim.so

# host_library(name, library, sources, flags)
define host_library
$(BUILD)/$1/%.o: %
	@mkdir -p $$(@D)
	$(CXX) $(HOST_FLAGS) $4 -MMD -MP -x c++ -c $$< -o $$@
$2: $(3:%=$(BUILD)/$1/%.o)
	$(CXX) -shared -fopenmp $(LDFLAGS) $$^ -o $$@
endef
$(foreach s,$(INSTRUCTION_SETS),$(eval $(call host_library,$s,$(OUT)/libtg_$s.so,$(CPU_SOURCES),-Icpu $(FLAGS_$s))))
$(eval $(call host_library,shim,$(BUILD)/libtg_shim.so,$(CUDA_SOURCES),-Icuda -I$(SHIM) -fcf-protection=none $(SHIM_FLAGS)))

$(BUILD)/cuda/%.o: %
	@mkdir -p $(@D)
	$(NVCC) $(DEVICE_FLAGS) -Icuda -MMD -MP -x cu -c $< -o $@
$(OUT)/libtg_cuda.so: $(CUDA_SOURCES:%=$(BUILD)/cuda/%.o)
	$(NVCC) -shared -cudart static -L$(dir $(NVCC))../lib -Xlinker --exclude-libs,ALL $^ -o $@

-include $(wildcard $(BUILD)/*/*/*.d)
