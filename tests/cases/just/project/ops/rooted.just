set working-directory := ".."

up:
    ./scripts/env.sh prod
