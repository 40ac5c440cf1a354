apply:
  ./apply.sh

plan:
  echo planning
