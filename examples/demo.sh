#!/usr/bin/env bash
# A busy SQLite shop, through a director, to two filtered replicas. Needs the programs and sqlite3 on the PATH.
set -euo pipefail

folder=$(mktemp -d)
children=()
clean_up() {
  ((${#children[@]} == 0)) || kill "${children[@]}" 2>/dev/null || true
  wait
  rm -rf "$folder"
}
trap clean_up EXIT
cd "$folder"
export DBENTERPRISE_CONFIG=dbenterprise.toml

say() { printf '\n== %s\n' "$*"; }
sql() { sqlite3 -cmd '.timeout 10000' "$@"; }

# Transactions FIRST to LAST, each with a create, a modify that may cross a filter, and now and then a delete.
trade() {
  for ((n = $1; n <= $2; n++)); do
    echo "BEGIN; INSERT INTO orders VALUES ($n, $((RANDOM % 4)), $((RANDOM % 1000)), 'card-$RANDOM');
          UPDATE orders SET region = $((RANDOM % 4)), amount = amount + 100 WHERE id = $((RANDOM % n));
          DELETE FROM orders WHERE id = $((RANDOM % (4 * n))); COMMIT;"
  done | sql -cmd 'PRAGMA synchronous = NORMAL' shop.db
}

declare -A selects=(
  [west]="SELECT id, region, amount FROM orders WHERE region = 3"
  [large]="SELECT id, amount FROM orders WHERE amount >= 900"
)

say "A shop, and a configuration with two local sources"
sql shop.db 'CREATE TABLE orders (id INTEGER PRIMARY KEY, region INTEGER, amount INTEGER, card TEXT)'
trade 1 1000
dbenterprise init sqlite:shop.db >/dev/null
sed -i "s/:5000/:${HOST_PORT:-15000}/; s/:8099/:${PORT:-18099}/" dbenterprise.toml
for source in west large; do
  printf '\n[source.%s]\nbase = "shop"\nselect = ["%s"]\n[source.%s.cache]\n' "$source" "${selects[$source]}" "$source"
done | tee -a dbenterprise.toml
dbserver prepare shop >/dev/null
dbdirector run 2>director.log &
children+=($!)
dbclient sources >/dev/null || { cat director.log >&2 && exit 1; }

say "Cloning while the shop takes 10,000 transactions"
trade 1001 6000 &
for source in west large; do dbclient sync "$source" --to "sqlite:$source.db" --once; done
wait $!
trade 6001 11000

say "Catching up"
for source in west large; do dbclient sync "$source" --to "sqlite:$source.db" --once; done

say "The last updates that west was sent"
dbclient tail west --from earliest --once | tail -n 3

say "The result"
for source in west large; do
  cmp <(sql shop.db "${selects[$source]} ORDER BY id") <(sql "$source.db" 'SELECT * FROM orders ORDER BY id')
  echo "$source.db equals the source: $(sql "$source.db" 'SELECT count(*) FROM orders') rows of ${selects[$source]}"
done
