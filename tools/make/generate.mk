# Everything that is derived from a declaration. Each step reads what the steps before it wrote.

.PHONY: generate

generate: venv ## Regenerate all derived files: headers, bindings, PTX, wrappers, tables and the ABI snapshot
	$(MAKE) headers
	MXBRIDGE_WRITE=1 $(CARGO) test --quiet --lib generate::the_
	python -m generate.bindings
	python -m generate.signatures
	$(MAKE) ptx compat-lists abi-accept
