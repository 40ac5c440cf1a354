one two three:
	true
ship:
	az vm start -n web-1
mode:
	sh mode.sh
