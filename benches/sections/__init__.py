"""One module for each part of the library. Its docstring is the title and method in the report."""
