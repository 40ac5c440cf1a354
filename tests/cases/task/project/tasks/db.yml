version: "3"
tasks:
  default:
    deps: [backup]
  backup:
    cmds:
      - gcloud sql backups create
  test:
    cmds:
      - echo testing
  up:
    cmds:
      - task: :short
