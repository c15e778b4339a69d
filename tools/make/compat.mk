# The two stand-ins for libmxnet.so. They are installed beside the library, as in a prefix or the wheel.

COMPAT_DIR := build/compat-$(PROFILE)

.PHONY: compat compat-lists compat-release

compat: build venv ## Build the stand-ins for MXNet's libmxnet.so, under target/
	cmake -S . -B $(COMPAT_DIR) --log-level=WARNING -DMXBRIDGE_PREBUILT=$(MXBRIDGE_LIBRARY) \
	    -DMXBRIDGE_BUILD_TESTS=OFF -DMXBRIDGE_BUILD_STATIC=OFF -DMXBRIDGE_WERROR=ON -DCMAKE_BUILD_TYPE=RelWithDebInfo \
	    -DCMAKE_INSTALL_PREFIX=$(TARGET_DIR) -DCMAKE_INSTALL_LIBDIR:STRING=$(notdir $(LIBRARY_DIR)) \
	    -DCMAKE_INSTALL_MESSAGE=NEVER
	MAKEFLAGS= cmake --build $(COMPAT_DIR) --parallel $(JOBS) -- --silent
	cmake --install $(COMPAT_DIR) --component compat

compat-release:
	$(MAKE) compat PROFILE=release

# The lists come first: the stand-ins are built from them, and the table is read from the stand-ins.
compat-lists: venv peers ## Regenerate compat/names/ and docs/reference/mxnet-functions.md
	cd tools && python -m generate.compat_lists
	$(MAKE) compat
	cd tools && python -m generate.compat_table

test-python: compat
bench: compat-release
