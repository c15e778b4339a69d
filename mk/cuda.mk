# The committed PTX, the simulated CUDA driver, and the check on hardware.

CUDA_TOOLS := $(VENV)/cuda-tools
CUDA_SIM_DIR := build/cuda-sim

.PHONY: check-gpu cuda-sim ptx ptx-check

cuda-sim: venv ## Build the simulated CUDA driver, build/cuda-sim/libcuda.so.1
	cmake -S c_tests/cuda/sim -B $(CUDA_SIM_DIR) --log-level=WARNING
	MAKEFLAGS= cmake --build $(CUDA_SIM_DIR) --parallel $(JOBS) -- --silent

check-gpu: python ## Check and time hand-overs on a real GPU; needs PyTorch and CuPy in PYTHON
	$(PYTHON) scripts/check_gpu.py

ptx: $(CUDA_TOOLS)/oldest ## Regenerate the PTX of the CUDA kernels
	python scripts/ptx.py $(CUDA_TOOLS)

NVIDIA_CXX = $(CXX) -std=c++17 -fsyntax-only -Werror -Wmissing-declarations \
    -isystem $(CUDA_TOOLS)/newest/nvidia/cuda_runtime/include -x c++

ptx-check: venv $(CUDA_TOOLS)/oldest $(CUDA_TOOLS)/newest ## Check the PTX and the simulator's header
	python scripts/ptx.py $(CUDA_TOOLS) --check
	mypy scripts/ptx.py scripts/check_gpu.py
	printf '#include "%s"\n' c_tests/cuda/sim/*.cc | $(NVIDIA_CXX) -
	grep -oE 'CU[A-Z_]+ = [0-9]+' c_tests/cuda/sim/include/cuda.h \
	    | sed -E 's/(.*) = (.*)/static_assert(\1 == \2);/' | $(NVIDIA_CXX) -include cuda.h -

test-python: cuda-sim
ci: ptx-check check-gpu

# 12.0 is the oldest driver that we support, and a driver rejects PTX from a newer compiler.
$(CUDA_TOOLS)/oldest: CUDA_WHEELS := \
    nvidia-cuda-nvrtc-cu12==12.0.76 nvidia-cuda-nvcc-cu12==12.0.76
$(CUDA_TOOLS)/newest: CUDA_WHEELS := nvidia-cuda-nvcc-cu12==12.9.86 nvidia-cuda-runtime-cu12==12.9.79
$(CUDA_TOOLS)/oldest $(CUDA_TOOLS)/newest: | $(VENV)/bin/uv
	$(INSTALL) --no-deps --target $@.partial $(CUDA_WHEELS)
	@mv $@.partial $@
