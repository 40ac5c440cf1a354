# gcloud compute instances stop web-1
system('true')
puts 'aws s3 sync comes next'
