up:
	az vm start -n web-1

test:
	npm run build:js

ship:
	npm run ship:site
