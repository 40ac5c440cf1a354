apply: plan
	doctl compute droplet create web-1

plan:
	@echo planning

lint:
	doctl account get
