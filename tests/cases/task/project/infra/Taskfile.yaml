version: "3"
tasks:
    default:
        cmds:
            - ./apply.sh
    apply:
        cmds:
            - ./apply.sh
    plan:
        cmds:
            - echo planning
