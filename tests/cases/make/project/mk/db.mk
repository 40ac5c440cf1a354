backup:
	gcloud sql backups create
