import shlex
import subprocess

text = (
    "az vm stop "
    "--name {}"
).format("web-1")
subprocess.run(shlex.split(text))
