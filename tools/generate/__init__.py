"""The programs that `make generate` runs. Each derives committed files from the one place that states a fact."""
