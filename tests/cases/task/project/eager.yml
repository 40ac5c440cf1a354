version: "3"
vars:
  PROJECT:
    sh: gcloud config get-value project
tasks:
  test: echo testing
