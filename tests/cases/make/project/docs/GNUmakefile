html:
	@echo building the aws pages

publish: html
	../scripts/env.sh prod
