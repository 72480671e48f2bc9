#!/usr/bin/env bash
# Prints all of a source's audit that is kept. Usage: DBENTERPRISE_KEY=... grpcurl.sh HOST:PORT SOURCE
set -euo pipefail
server=$1 source=$2

call() {
  # shellcheck disable=SC2016  # grpcurl expands it, which keeps the key out of the list of processes.
  grpcurl -plaintext -expand-headers -H 'authorization: Bearer ${DBENTERPRISE_KEY}' -d @ \
    "$server" "dbenterprise.v1.Replication/$1"
}

jq -n --arg source "$source" '{$source}' | call Barrier |
  jq --arg source "$source" '{$source, origin: "ORIGIN_EARLIEST", until: .location}' | call Follow |
  jq -c '.updates[]?'
