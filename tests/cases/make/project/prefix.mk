.RECIPEPREFIX = >
up:
> az vm start -n web-1

test:
> @echo testing
