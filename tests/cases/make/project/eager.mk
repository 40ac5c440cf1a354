PROJECT := $(shell gcloud config get-value project)

test:
	@echo testing
