MODULES := . fleet bench
GOLANGCI_LINT_VERSION := v2.15.0
GOLANGCI_LINT := $(CURDIR)/bin/golangci-lint-$(GOLANGCI_LINT_VERSION)

# each runs a command in every module, and stops at the first failure.
each = set -e; for module in $(MODULES); do (cd $$module && $(1)); done

.PHONY: test test-386 vet lint bench

test:
	$(call each,go test -race -timeout 30m ./...)
	go test -race -tags purego .

test-386:
	GOARCH=386 go test ./...

vet:
	$(call each,go vet ./...)

lint: $(GOLANGCI_LINT)
	$(call each,$(GOLANGCI_LINT) run ./...)
	$(GOLANGCI_LINT) run --build-tags purego .

bench:
	cd bench && go test -run '^$$' -bench . -cpu 1,2

$(GOLANGCI_LINT):
	GOBIN=$(CURDIR)/bin go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_LINT_VERSION)
	mv bin/golangci-lint $@
