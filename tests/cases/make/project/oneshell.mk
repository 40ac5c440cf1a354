.ONESHELL:
up:
	cd scripts
	if true; then
	  ./env.sh prod
	fi
