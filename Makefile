# The system's Python if it will do: the service runs on it, and it is about 10% quicker than a plain self-built one.
USABLE := import ensurepip, sys; sys.exit(sys.version_info < (3, 11))
PYTHON ?= $(shell /usr/bin/python3 -c '$(USABLE)' 2>/dev/null && echo /usr/bin/python3 || echo python3)
BIN := .venv/bin

.PHONY: run test lint install generated deb live

run: install
	$(BIN)/spamd serve

# Three at once keep two cores busy, since tests often wait for a server.
test: install
	$(BIN)/pytest -q -n 3 --dist loadfile

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

generated: install
	$(BIN)/python -m scripts.generate_files

# In a copy, since Debian's tools write beside the source.
deb:
	rm -rf build/deb
	mkdir -p build/deb/source dist
	tar -c --exclude __pycache__ CHANGELOG.md LICENSE README.md pyproject.toml config corpora/sample debian docs scripts \
		spamd systemd | tar -x -C build/deb/source
	cd build/deb/source && dpkg-buildpackage --build=binary --no-sign
	cp build/deb/*.deb dist/

# As root. DEBIAN=trixie tries Debian 13.
DEBIAN ?= bookworm
live: install deb
	SPAMD_LIVE=$(DEBIAN) $(BIN)/pytest -v tests/live

install: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev,plot,postgres]'
	touch $@
