$service = gcloud run services describe web
Write-Host $service
