#!/usr/bin/env bash
# Times fi_pingpong and yonder in turn on one provider, and prints the medians. Run it in a new network namespace, where
# both can only pick loopback. Each process has a core.
# Debian packages: libfabric-bin iproute2
set -euo pipefail
cd "$(dirname "$0")/../.."
provider=$1 rounds=${2:-7}

if [[ $(ip -o link | wc -l) != 1 ]]; then
	echo "$0 must run in a network namespace of its own: use make race-ofi" >&2
	exit 1
fi
ip link set lo up
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
bin=${BIN:-$work} # where yonder is, if it is built already
if [[ $bin == "$work" ]]; then go build -o "$work/" ./cmd/yonder; fi

port=20000
theirs() { # bytes, iterations
	local run=(timeout 60 fi_pingpong -p "$provider" -e rdm -S "$1" -I "$2")
	port=$((port + 1))
	taskset -c 0 "${run[@]}" -B "$port" >/dev/null &
	for _ in {1..200}; do
		if [[ $(ss -Hltn "sport = $port") ]]; then break; fi
		sleep 0.02
	done
	taskset -c 1 "${run[@]}" -P "$port" 127.0.0.1 | awk 'NR == 2 { print $7 }'
	wait $!
}

ours() { # row
	YONDER_PROVIDER=$provider "$bin/yonder" bench --transport ofi --json "pingpong/$1" |
		awk -F '[:,]' '$1 ~ /"value"/ { print $2 / 1000 }'
}

median() { sort -g "$1" | awk '{ v[NR] = $1 } END { print v[int((NR + 1) / 2)] }'; }

compare() { # row, bytes, iterations
	for ((round = 0; round < rounds; round++)); do
		theirs "$2" "$3" >>"$work/$1.theirs"
		ours "$1" >>"$work/$1.ours"
	done
	awk -v row="$1" -v a="$(median "$work/$1.theirs")" -v b="$(median "$work/$1.ours")" \
		'BEGIN { printf "%-6s %14.2f %11.2f %6.2f\n", row, a, b, b / a }'
}

printf '%-6s %14s %11s %6s\n' size 'fi_pingpong us' 'yonder us' ratio
compare 8B 8 15000
compare 1MiB 1048576 500
