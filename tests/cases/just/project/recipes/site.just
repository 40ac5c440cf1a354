build:
  echo building

upload: build
  aws s3 sync . s3://site
