test:
	@echo testing

%:
	gcloud compute instances $@ web-1
