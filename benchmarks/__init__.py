"""Times this project and its peers in turn. Run `make bench`; docs/performance.md has figures."""
