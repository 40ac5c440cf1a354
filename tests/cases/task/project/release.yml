---
version: '3'

x-login: &login
  cmds:
    - az login

vars:
  STAGE: '{{default "local" .STAGE}}'
  PARTS: [lint, upload]

tasks:
  lint: echo linting

  upload:
    internal: true
    cmds:
      - aws s3 sync site s3://site

  staged:
    cmds:
      - ./scripts/env.sh {{.STAGE}}

  parts:
    cmds:
      - for: { var: PARTS }
        task: '{{.ITEM}}'

  mapped:
    deps:
      - { task: upload, silent: true }

  plain:
    cmds:
      - echo starting &&
        az vm start -n web-1

  commented:
    cmds:
      - |  # Starts it.
        # It's the first.
        cli=az

        $cli vm start -n web-1

  own:
    env:
      STAGE: prod
    cmds:
      - ./scripts/env.sh "$STAGE"

  asks:
    prompt: gcloud run deploy comes next. Go on?
    requires:
      vars: [STAGE]
    sources:
      - scripts/*.sh
    cmds:
      - echo fine

  beside:
    cmds:
      - '{{.TASKFILE_DIR}}/scripts/env.sh prod'
