.PHONY: operator-table

operator-table: build venv ## Regenerate the table in docs/operators.md
	cd tests && python -m ops.table
