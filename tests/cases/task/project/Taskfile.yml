# Ship with: gcloud run deploy web
version: "3"

includes:
  db: ./tasks/db.yml
  infra:
    taskfile: ./infra
    dir: ./infra
    aliases: [i]
  flat:
    taskfile: ./tasks/flat.yml
    flatten: true
  local:
    taskfile: ./local.yml
    optional: true

vars:
  CLOUD: gcloud
  COMPUTE: "{{.CLOUD}} compute"
  TOOL: '{{.TOOL | default "echo"}}'

env:
  UPLOADER: aws

tasks:
  default:
    cmds:
      - task --list-all
    silent: true

  test:
    desc: Run it before gcloud run deploy
    summary: |
      The next step is:
      aws s3 sync site s3://site
    aliases: [t]
    cmds:
      - echo testing # az vm start
      # - az vm start -n web-1

  deploy:
    aliases:
      - d
    deps:
      - test
    cmds:
      - "{{.CLOUD}} run deploy web"

  short: aws s3 ls

  listed:
    - echo listing
    - az vm list

  single:
    cmd: hcloud server list

  flow:
    cmds: [echo one, "doctl account get"]

  folded:
    cmds:
      - >-
        {{.COMPUTE}} instances
        list

  folded-message:
    cmds:
      - >
        echo next comes
        gcloud run deploy

  keyed:
    cmds:
      - cmd: oci os ns get
        ignore_error: true

  deferred:
    cmds:
      - defer: az vm stop -n web-1
      - echo working

  deferred-task:
    cmds:
      - defer: { task: short }
      - echo working

  guarded:
    preconditions:
      - sh: gcloud auth list
        msg: Log in first
    cmds:
      - echo fine

  advised:
    preconditions:
      - sh: "true"
        msg: gcloud auth login comes first
    cmds:
      - echo fine

  fresh:
    status:
      - aws s3 ls s3://site
    cmds:
      - echo building

  account:
    vars:
      ACCOUNT:
        sh: aws sts get-caller-identity
    cmds:
      - echo {{.ACCOUNT}}

  list:
    cmds:
      - "{{.TOOL}} compute instances list"

  env:
    cmds:
      - ./scripts/env.sh {{.NAME}}

  prod:
    cmds:
      - task: env
        vars: { NAME: prod }

  staged:
    deps:
      - task: env
        vars:
          NAME: prod

  serve:
    cmds:
      - task: env
        vars:
          NAME: local

  pass-on:
    cmds:
      - ./scripts/env.sh {{.CLI_ARGS}}

  "to:*":
    vars:
      NAME: "{{index .MATCH 0}}"
    cmds:
      - ./scripts/env.sh {{.NAME}}

  each:
    cmds:
      - for: [local, prod]
        cmd: ./scripts/env.sh {{.ITEM}}

  maybe:
    cmds:
      - '{{if eq .TARGET "azure"}}az vm list{{else}}echo nothing{{end}}'

  inside:
    dir: scripts
    cmds:
      - ./env.sh prod

  rooted:
    cmds:
      - "{{.ROOT_DIR}}/scripts/env.sh prod"

  exported:
    cmds:
      - ./scripts/upload.sh

  vm:stop:
    cmds:
    - |
      for name in a b; do
        az vm stop -n "$name"
      done

  again:
    cmds:
      - task short
