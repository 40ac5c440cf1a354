import os

os.system("az vm start -n web-1")
