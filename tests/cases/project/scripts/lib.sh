CLI=gcloud
run() { "$@"; }
