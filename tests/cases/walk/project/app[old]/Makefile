up:
	az vm start -n web-1
