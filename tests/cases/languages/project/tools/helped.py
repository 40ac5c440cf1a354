from shell import run

name = "web-1"
run(f"gcloud compute instances stop {name}")
