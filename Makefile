BIN := .env/bin
STORES := $(BIN)/minio $(BIN)/azurite-blob
PLATFORMS := linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
OLDEST_TESTS := $(patsubst %,python/tests/test_%.py,converter reader indexing remainder layouts transforms shared_memory map)
QUICK_TESTS := $(patsubst %,python/tests/test_%.py,reader converter errors transforms remainder indexing) \
  $(patsubst %,integration/test_%.py,commands epochs formats format1 plans server)
TRAINER_TESTS := python/tests/test_trainers.py python/tests/test_examples.py
NAMESPACES := ip:iproute2 unshare:util-linux
SEED := 1
MINUTES := 60

# With one set of flags, the build, the linter and the v15 tests compile each dependency once.
GO_ENV := CGO_ENABLED=0 GOFLAGS="$(GOFLAGS) -trimpath"
# Without this, Go's tools spend a quarter of their time collecting garbage.
LESS_GC := GOGC=400
# These libraries take longer to optimise than the tests spend in them.
UNOPTIMISED := github.com/apache/arrow-go/v18/arrow/compute github.com/aws github.com/Azure github.com/AzureAD github.com/goccy github.com/jackc \
  github.com/google/s2a-go cloud.google.com google.golang.org/api modernc.org
RACE := -race -gcflags=all=-dwarf=false $(UNOPTIMISED:%='-gcflags=%/...=-dwarf=false -N -l')
# Container images often set this. Each process would then compile PyTorch anew, which doubles its start.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: build wheel dist quick quick-go quick-python fuzz test test-package test-trainers test-go test-binary test-oldest test-image soak lint bench system

build:
	$(GO_ENV) $(LESS_GC) go build -o bin/flightsrv ./cmd/flightsrv

wheel: .env/ready
	$(BIN)/python -m hatchling build --target wheel

# The archives come first, since they need only Go.
dist:
	rm -rf dist
	for p in $(PLATFORMS); do GOOS=$${p%/*} GOARCH=$${p#*/} scripts/archive dist || exit; done
	$(MAKE) .env/ready
	for p in $(PLATFORMS); do GOOS=$${p%/*} GOARCH=$${p#*/} $(MAKE) -s wheel || exit; done
	cd dist && shasum -a 256 flightsrv-* >SHA256SUMS

# The tests to run while you work: Go's without the race detector, and the main ones of the binary and the package.
quick: build .env/ready $(STORES)
	$(MAKE) --jobs 2 --output-sync quick-go quick-python

quick-go:
	$(GO_ENV) go test -vet=off ./...

quick-python:
	$(BIN)/python -m pytest -m 'not frameworks' $(QUICK_TESTS)

fuzz:
	scripts/fuzz $(FUZZ_SECONDS)

# The longest come first, for make -j.
test: test-trainers test-package test-go test-binary test-oldest

test-package: build .env/ready .env/petastorm/ready $(BIN)/minio
	$(BIN)/python -m pytest python/tests $(TRAINER_TESTS:%=--ignore %)

test-trainers: build .env/ready
	$(BIN)/python -m pytest $(TRAINER_TESTS)

# The linter runs vet.
test-go: $(STORES)
	$(LESS_GC) go test -exec 'env -u GOGC' $(RACE) -vet=off -count=1 ./...
	$(GO_ENV) go test -C integration/arrow15 -vet=off -count=1 ./...

test-binary: build .env/ready $(STORES) system
	$(BIN)/python -m pytest integration

test-oldest: build .env/oldest/ready
	.env/oldest/bin/python -m pytest -m 'not frameworks' $(OLDEST_TESTS)

# It needs root, to run the binary as the image's user. It gets no network, so it cannot pull an image.
test-image: .env/ready
	scripts/setup-system buildah:buildah $(NAMESPACES)
	go mod download
	unshare --net --pid --mount-proc --kill-child $(BIN)/python -m pytest integration/image.py

soak: build .env/ready $(BIN)/minio
	scripts/setup-system $(NAMESPACES)
	PYTHONPATH=integration $(BIN)/python -m hosts --seed $(SEED) --minutes $(MINUTES) --logs .env/soak

# With -trimpath, a shared cache would return findings under another checkout's paths, where their nolint comments may be gone.
lint: export GOLANGCI_LINT_CACHE := $(CURDIR)/.env/lint-cache
lint: .env/ready $(BIN)/golangci-lint
	for module in . integration/arrow15 examples/arrow15; do \
	  (cd $$module && $(GO_ENV) $(LESS_GC) "$(CURDIR)/$(BIN)/golangci-lint" run) || exit; \
	done
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	PYTHONPATH=python $(BIN)/lint-imports --no-cache
	$(BIN)/mypy

bench: build .env/ready $(BIN)/minio .env/petastorm/ready bench/.data/webdataset/ready bench/.data/images-env/ready
	$(BIN)/python -m bench $(ARGS)

system:
	scripts/setup-system chromedriver:chromium,chromium-driver,fonts-dejavu-core curl:curl $(NAMESPACES)

.env/ready: scripts/setup-env scripts/setup-python scripts/requirements.txt
	scripts/setup-env

# The oldest versions that pyproject.toml allows.
.env/oldest/ready: scripts/setup-python | .env/ready
	$< 3.10 $(@D) 'numpy==1.26.*' 'pyarrow==21.*' 'tqdm==4.66.*' 'cloudpickle==3.0.*' pandas polars duckdb pillow prometheus_client pytest pytest-timeout
	touch $@

# The tests hold our Petastorm layer to the real one, which runs only on an old pyarrow.
.env/petastorm/ready: scripts/setup-python | .env/ready
	$< 3.10 $(@D) petastorm==0.13.1 'pyarrow==12.*' 'numpy<2' 'pandas<2' 'pyspark<4' 'setuptools<80'
	touch $@

# Only the benchmark needs WebDataset. It runs on the PyTorch in .env.
bench/.data/webdataset/ready: | .env/ready
	$(BIN)/uv pip install --quiet --python $(BIN)/python --target $(@D) --no-deps webdataset braceexpand
	touch $@

bench/.data/images-env/ready: bench/images/setup-peers scripts/setup-python
	$< $(@D)
	touch $@

# The script also installs fake-gcs-server.
$(BIN)/azurite-blob: scripts/setup-emulators | .env/ready
	$<

# Only an environment made without micromamba lacks these.
$(BIN)/golangci-lint: | .env/ready
	test -x $@ || GOBIN="$(CURDIR)/$(BIN)" go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.12.2

$(BIN)/minio: | .env/ready
	test -x $@ || GOBIN="$(CURDIR)/$(BIN)" go install github.com/minio/minio@RELEASE.2025-01-20T14-49-07Z
