#!/usr/bin/env bash
# Generates Go from the .proto files, then builds and runs main.go with these arguments.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")"

options=(module=example 'Mdbenterprise/v1/audit.proto=example/pb' 'Mdbenterprise/v1/replication.proto=example/pb')
protoc -I ../../proto --go_out=. --go-grpc_out=. "${options[@]/#/--go_opt=}" "${options[@]/#/--go-grpc_opt=}" \
  --plugin=protoc-gen-go="$(go tool -n protoc-gen-go)" --plugin=protoc-gen-go-grpc="$(go tool -n protoc-gen-go-grpc)" \
  dbenterprise/v1/{audit,replication}.proto
go run . "$@"
