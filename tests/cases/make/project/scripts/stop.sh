az vm stop -n web-1
