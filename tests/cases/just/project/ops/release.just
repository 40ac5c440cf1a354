set export
set dotenv-load := false

stage := env("STAGE", "local")
cli := require("gcloud")
flags := "--quiet " + \
    "--format=json"

[unix]
open:
    ../scripts/env.sh prod

[windows]
open:
    echo unsupported

staged:
    ../scripts/env.sh {{ stage }}

required:
    {{ cli }} info {{ flags }}

[group("cloud"), private]
tag image="shop:latest" url='https://example.invalid': # Tags it.
    az acr import --source {{ image }}

long: \
    tag

escaped:
    echo '{{{{.Name}}' && az vm list

ship target="local":
    {{ if target == "prod" { "az vm start" } else { "echo idle" } }}
