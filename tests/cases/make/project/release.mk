ROOT := $(dir $(abspath $(lastword $(MAKEFILE_LIST))))
GCLOUD := $(shell command -v gcloud 2>/dev/null)
AWS_ENV = AWS_PROFILE=$(PROFILE) \
          AWS_REGION=eu-west-1
Q := @
STAGE ?= local
PARTS = docs infra
IMAGE = shop:latest
HASH := \#

include $(ROOT)mk/db.mk

define USAGE
To ship it:
  gcloud run deploy web
endef
export USAGE

define canned =
echo starting
az vm start -n web-1
endef

ifeq (,$(GCLOUD))
$(warning gcloud is missing: gcloud components install needs it)
endif

.PHONY: $(PARTS)

usage:
	@echo "$$USAGE"

found:
	$(GCLOUD) info

prefixed:
	$(Q)$(AWS_ENV) aws s3 ls

rooted:
	$(ROOT)scripts/env.sh prod

current:
	$(CURDIR)/scripts/env.sh prod

staged:
	scripts/env.sh $(STAGE)

canned:
	$(canned)

parts: $(PARTS)

$(PARTS):
	$(MAKE) -C $@

guard-%:
	@test -n "$($*)" || echo "set $*"

guarded: guard-STAGE
	@echo fine

ship-prod: export STAGE := prod
ship-prod: staged

recursive:
	$(MAKE) -f release.mk staged STAGE=prod

.stamps/$(STAGE).done:
	aws s3 ls

stamped: .stamps/$(STAGE).done

piped:
	@echo web-1 | xargs -I{} \
		hcloud server reboot {}

variable:
	@cli=az; $$cli vm list

written:
	echo 'az vm list' > job.sh
	sh job.sh

python:
	python3 -c 'import os; os.system("az vm list")'
