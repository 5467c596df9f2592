MODULES := . fleet fleet/integration rotagrpc rotaotel bench
NEXT_GO := go1.27.3
JOBS := 3
FUZZTIME := 1m
SERVERS := redis-server=redis-server etcd=etcd-server mariadbd=mariadb-server promtool=prometheus \
	/usr/lib/postgresql=postgresql /usr/share/java/zookeeper.jar=zookeeper
GOLANGCI_LINT_VERSION := v2.15.0
GOLANGCI_LINT := $(CURDIR)/bin/golangci-lint-$(GOLANGCI_LINT_VERSION)
APIDIFF_VERSION := v0.0.0-20261121134650-e1094eeca1b5
APIDIFF := $(CURDIR)/bin/apidiff-$(APIDIFF_VERSION)

# each runs a command in every module, and stops at the first failure.
each = set -e; for module in $(MODULES); do (cd $$module && $(1)); done

# Most tests wait, so more run at once than there are cores. Linking takes a third of the CPU time, and
# less with GOGC. The race detector would otherwise sleep for a second in each process.
GOTEST := GOWORK=off GOGC=400 GORACE=atexit_sleep_ms=0 go test -vet=off -p 2 -parallel 4
# The race detector makes a busy test ten times as slow. So "make test" runs such tests without it, and
# "make soak" with it. They are the tests named in SLOW, and those in BUSY that use internal/testrig/lighter.
BUSY := ./upstream . ./snowflake
SLOW := TestDemo|TestCompareGives|SharesHold|AllRoutesLearn|RoutineEvents|BurstBefore|FaultyServer|ConnectTogether
SLOW := $(SLOW)|ParityOf(Random|Hedged|Bursts)|RandomExchangesMatch|DistantHTTP2|StalledHTTP2Downloads|ShortTimeoutEjects|BurstOnABackend
TEST := $(GOTEST) -race -short -skip '$(SLOW)'
KUBE_APISERVER := bin/kubernetes/bin/kube-apiserver

.PHONY: kubernetes test test-root test-fleet test-busy test-next soak test-386 vet lint apidiff adopt pin release fuzz stress bench

# test runs each module outside the workspace, with the versions that its users get.
test:
	@for need in $(SERVERS); do PATH=$$PATH:/usr/sbin; ls $${need%=*} >/dev/null 2>&1 || command -v $${need%=*} >/dev/null || \
		echo "Some tests will be skipped: apt-get install $${need#*=}"; done
	@test -x $(KUBE_APISERVER) || command -v kube-apiserver >/dev/null || \
		echo "The tests on a real kube-apiserver will be skipped: make kubernetes, which needs micromamba"
	@$(MAKE) -s -j$(JOBS) test-root test-fleet test-busy

# In each list, the slowest packages start first.
test-root:
	$(TEST) ./rotahttp ./cmd/rota ./upstream ./...
	$(TEST) -tags purego -skip '(Conformance|Contention)/[^S]|Consistent|NoKeyMoves|Table' . ./internal/base/rendezvous # the tag changes only Sharded and that scan
	$(TEST) -run '^$$' -bench Pairs/nodes=4$$ -benchtime 1x ./examples/picker

test-fleet:
	cd fleet && $(TEST) ./redislock ./internal/doctest ./...
	cd fleet/integration && $(TEST) ./...
	cd rotaotel && $(TEST) ./...

test-busy:
	$(GOTEST) $(BUSY) ./internal/base/rawio # the race detector replaces rawio's system calls
	$(GOTEST) -run '$(SLOW)' ./cmd/rota/internal/demo ./rotahttp ./cmd/rota ./discovery ./examples/gateway
	cd rotagrpc && $(TEST) ./... && $(GOTEST) -run '$(SLOW)' .
	cd bench && $(TEST) ./report ./frameworks

# test-next builds and runs the quick tests with the next Go, which the go command downloads.
test-next:
	GOTOOLCHAIN=$(NEXT_GO) $(GOTEST) -short ./...
	set -e; for module in fleet fleet/integration rotagrpc rotaotel; do (cd $$module && GOTOOLCHAIN=$(NEXT_GO) $(GOTEST) -short ./...); done

# soak kills, pauses and skews real processes that make IDs, hold locks and serve SQL.
soak:
	go test -race -timeout 30m -run 'TestFaults|TestStores' ./fleet/redislock ./fleet/integration/faulttest
	go test -race -run TestFaults ./fleet/integration/sqlfaults
	go test -race -run 'TestOverload|TestProxyHasNoRace' ./cmd/rota
	go test -race -skip 'Simulated|NeverWorse|TestCombinations|TestModel/seed=[2-4]' $(BUSY)
	go test -race -short -run '$(SLOW)' ./cmd/rota/... ./rotahttp ./discovery ./examples/gateway ./rotagrpc

kubernetes: $(KUBE_APISERVER)

$(KUBE_APISERVER):
	micromamba create -q -y -p $(CURDIR)/bin/kubernetes -c conda-forge kubernetes-server=1.34

test-386:
	GOARCH=386 go test -short ./...

vet:
	$(call each,go vet ./...)
	set -e; for module in . fleet rotagrpc rotaotel; do (cd $$module && GOOS=windows go vet ./...); done

lint: $(GOLANGCI_LINT)
	$(call each,$(GOLANGCI_LINT) run ./...)
	$(GOLANGCI_LINT) run --build-tags purego . ./internal/base/...

apidiff: $(APIDIFF)
	.ci/apidiff $(APIDIFF)

adopt:
	.ci/adopt

pin:
	.ci/pin

# For example: make release VERSION=v0.2.0 TRY=1
release: $(APIDIFF)
	.ci/release $(if $(filter-out 0,$(TRY)),--try) "$(VERSION)" $(APIDIFF)

fuzz:
	go test -run '^$$' -fuzztime $(FUZZTIME) -fuzz FuzzList ./discovery
	go test -run '^$$' -fuzztime $(FUZZTIME) -fuzz FuzzIDText ./snowflake
	go test -run '^$$' -fuzztime $(FUZZTIME) -fuzz FuzzReport ./internal/protocol/orca
	go test -run '^$$' -fuzztime $(FUZZTIME) -fuzz FuzzWorkerRecord ./snowflake
	go test -run '^$$' -fuzztime $(FUZZTIME) -fuzz FuzzDecode ./snowflake/internal/record
	go test -run '^$$' -fuzztime $(FUZZTIME) -fuzz FuzzRequest ./rotahttp/internal/wire/http1
	go test -run '^$$' -fuzztime $(FUZZTIME) -fuzz FuzzReuse ./rotahttp/internal/wire/http1

stress:
	go run ./bench/stress
	go run ./bench/stress -backends 40 -clients 320

bench:
	go run ./bench/report

$(GOLANGCI_LINT):
	GOBIN=$(CURDIR)/bin go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_LINT_VERSION)
	mv bin/golangci-lint $@

$(APIDIFF):
	GOBIN=$(CURDIR)/bin go install golang.org/x/exp/cmd/apidiff@$(APIDIFF_VERSION)
	mv bin/apidiff $@
