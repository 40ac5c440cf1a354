# gcloud run deploy web
if (-not (Get-Command gcloud)) { Write-Host "Next: gcloud run deploy web" }
$costs = @{ aws = 1 }
