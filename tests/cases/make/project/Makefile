# Ship with: gcloud run deploy web
SHELL := bash
.DEFAULT_GOAL := help
-include local.mk
include mk/*.mk

CLOUD ?= gcloud
TOOL = echo
REGION := europe-west1
COMPUTE = $(CLOUD) compute --project=$(PROJECT)
ACCOUNT = $(shell aws sts get-caller-identity)
SERVICES := api web
STEPS = lint
STEPS += upload
export UPLOADER := aws

ifeq ($(TARGET),azure)
  LIST := az vm list
else
  LIST := echo nothing
endif

define start_vm
	@echo starting $(1)
	$(COMPUTE) instances start $(1)
endef

define banner
	@echo "== $(1) =="
endef

define service_rule
restart-$(1):
	doctl apps restart $(1)
endef
$(foreach service,$(SERVICES),$(eval $(call service_rule,$(service))))

.PHONY: help lint test deploy upload

help: ## Lists the targets, such as aws s3 sync
	@grep -E '^[a-z-]+:.*##' $(firstword $(MAKEFILE_LIST)) | awk -F '##' '{print $$1, $$2}'

lint:
	$(call banner,aws s3 sync comes later)
	@# gcloud run deploy web

test: lint
	@echo testing in $(REGION)

deploy: test ## Ships it
	@echo deploying

# The recipe goes on after a comment and a blank line.
	$(CLOUD) run deploy web \
		--region $(REGION)

upload: ; aws s3 sync site s3://site

all: $(STEPS)

ordered: | upload

wrapped: lint \
         upload

start:
	$(call start_vm,web-1)

stop:
	$(foreach service,$(SERVICES),${COMPUTE} instances stop $(service);)

each:
	@for name in $(SERVICES); do \
	  hcloud server reboot $$name; \
	done

list:
	@$(LIST)

tool:
	$(TOOL) compute instances list

own: TOOL = gcloud
own:
	$(TOOL) compute instances list

handed: TOOL = gcloud
handed: tool

account:
	@echo $(ACCOUNT)

token:
	$(eval TOKEN := $(shell gcloud auth print-access-token))
	@echo $(TOKEN)

ticks:
	@echo `az account show` $$(date)

exported:
	./scripts/upload.sh

maybe:
	$(if $(FORCE),az vm delete -n web-1,@echo skipped)

guarded:
ifdef CI
	oci compute instance list
else
	@echo local
endif

clean::
	@echo cleaning
clean::
	-aws s3 rm s3://site --recursive

north south:
	ibmcloud is instances --zone $@

pool-a pool-b: pool-%:
	gcloud container node-pools delete $*

env-%:
	@./scripts/env.sh $*

run-%: scripts/%.sh
	bash $<

%.pushed: %.cfg
	aws s3 cp $< s3://site

pushed: site.pushed

services: $(addprefix push-,$(SERVICES))

renamed: $(SERVICES:%=push-%)

push-%:
	az acr build -t $* .

again:
	@$(MAKE) --no-print-directory upload

forced:
	+aws s3 ls

infra:
	cd infra && $(MAKE)

parts:
	for part in docs infra; do $(MAKE) -C $$part; done

apart:
	cd infra
	$(MAKE) -s lint

action:
	./scripts/env.sh $(ACTION)

check:
	@command -v gcloud >/dev/null || echo "install gcloud first"
	@gcloud compute --help

.PHONY: infra
