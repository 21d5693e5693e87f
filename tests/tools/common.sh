# shellcheck shell=bash
# What the tests of the tools share. Each takes a prefix, and the folder of its helper programs.

here=$(dirname "$(realpath "$0")")
# shellcheck source=tests/common.sh
source "$here/../common.sh"
require_commands jq hostname
isolate "$@"
hostname localhost
# shellcheck disable=SC2034
prefix=$1 helpers=$2
PATH=$prefix/bin:$PATH
export TMPDIR=/dev/shm
unset UCX_NET_DEVICES UCX_TLS
cd "$TMPDIR" || exit

# prints PATTERN COMMAND...: it succeeds, and a line of its output matches.
prints() {
    local output status=0
    output=$("${@:2}" 2>&1) || status=$?
    echo "$output"
    ((status == 0)) && grep -qE -- "$1" <<<"$output"
}

# fails PATTERN COMMAND...: it exits by itself with an error, and a line of its output matches.
fails() {
    local output status=0
    output=$("${@:2}" 2>&1) || status=$?
    echo "$output"
    ((status > 0 && status != 124 && status < 128)) && grep -qE -- "$1" <<<"$output"
}

# holds FILTER COMMAND...: it succeeds, and jq's filter is true of the list of its JSON documents.
holds() {
    local output
    output=$("${@:2}") || return
    echo "$output"
    jq -se "$1" <<<"$output" >/dev/null
}

# serve COMMAND...: starts a server that names its port. Sets $server and $port.
serve() {
    : >server.log
    "$@" >server.log 2>&1 &
    # shellcheck disable=SC2034
    server=$!
    within 20 grep -q 'listening on port' server.log || return
    # shellcheck disable=SC2034
    port=$(sed -n 's/.*listening on port //p' server.log)
}

# for_each_mpi COMMAND...: runs it with $mpi naming an MPI, $launch its launcher for two ranks, and
# $ranks the test program built for it.
# shellcheck disable=SC2034
for_each_mpi() {
    local home compiler
    require_commands mpicc.mpich mpicc.openmpi
    export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 MPICH_CC=cc OMPI_CC=cc
    for home in mpich openmpi ${MORE_MPIS:-}; do
        mpi=$(basename "$home") compiler=$(command -v "mpicc.$home" || true) launch=("mpiexec.$home" -n 2)
        [[ $home != */* ]] || compiler=$home/bin/mpicc launch=("$home/bin/mpiexec" -n 2)
        if [[ $home == openmpi || -e $home/bin/ompi_info ]]; then
            launch+=(--oversubscribe --bind-to none)
        fi
        ranks=$helpers/ranks.$mpi.$(basename "$0")
        [[ $ranks -nt $here/ranks.c ]] || "$compiler" -Wall -Wextra -Werror -o "$ranks" \
            "$here/ranks.c" -Wl,-rpath,"$(dirname "$compiler")/../lib"
        "$@"
    done
}
