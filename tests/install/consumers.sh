# shellcheck shell=bash
# Builds and runs users' programs with nothing but an installed prefix, whose examples they are.

checkout=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")
# shellcheck source=tests/common.sh
source "$checkout/tests/common.sh"
require_commands cmake pkg-config c++
unset LD_LIBRARY_PATH MAKEFLAGS PREFIX DESTDIR

# hide FOLDER...: for the rest of the script.
hide() {
    local folder
    cd / || return
    for folder in "$@"; do
        mount -t tmpfs -o ro tmpfs "$folder"
    done
}

# on_ferrolane TEXT COMMAND...: it succeeds and prints the text, and Ferrolane carried its messages.
on_ferrolane() {
    local output status=0
    output=$(UCX_LOG_LEVEL=info timeout -k 5 60 "${@:2}" 2>&1) || status=$?
    echo "$output"
    ((status == 0)) && grep -qF "$1" <<<"$output" && grep -q 'traffic:.*=[1-9]' <<<"$output"
}

# loads PROGRAM [PREFIX]: it gets libucp from there, or without a prefix needs no library of UCX.
loads() {
    local libraries
    libraries=$(ldd "$1" 2>&1)
    echo "$libraries"
    if (($# == 1)); then
        [[ $libraries != *libuc* ]]
    else
        [[ $(realpath "$(awk '$1 == "libucp.so.0" { print $3 }' <<<"$libraries")") == "$2"/lib/* ]]
    fi
}

readonly TAG_SAYS='received 42, then "hello by tag"'

# shellcheck disable=SC2046 # pkg-config prints several words.
with_pkg_config() {
    local prefix=$1 linkage=$2 program
    local source=$prefix/share/doc/ferrolane/c-examples/tag.c
    local -x PKG_CONFIG_PATH=$prefix/lib/pkgconfig
    program=$(mktemp)
    case $linkage in
    shared)
        cc "$source" -o "$program" $(pkg-config --cflags --libs 'ucx >= 1.22') \
            -Wl,-rpath,"$(pkg-config --variable=libdir ucx)" && loads "$program" "$prefix"
        ;;
    static)
        cc "$source" -o "$program" $(pkg-config --cflags ucx) \
            -Wl,-Bstatic $(pkg-config --static --libs ucx) -Wl,-Bdynamic && loads "$program"
        ;;
    all_static)
        cc -static "$source" -o "$program" $(pkg-config --static --cflags --libs ucx) && loads "$program"
        ;;
    esac && on_ferrolane "$TAG_SAYS" "$program"
}

with_cmake() {
    local build says='the vector arrived intact'
    build=$(mktemp -d)
    cmake -S "$1/share/doc/ferrolane/c-examples/cmake" -B "$build" -DCMAKE_PREFIX_PATH="$1" \
        -DCMAKE_CXX_FLAGS='-Wall -Wextra -pedantic -Werror' && cmake --build "$build" &&
        loads "$build/loopback" "$1" && on_ferrolane "$says" "$build/loopback" &&
        loads "$build/loopback_static" && on_ferrolane "$says" "$build/loopback_static"
}

tools_work() {
    "$1/bin/ucx_info" -v | grep -F "Library path: $1/lib/libucp.so.0" &&
        loads "$1/bin/io_demo" "$1" &&
        timeout 60 "$1/bin/ucx_perftest" -l -t tag_lat -n 100 -w 1 --check
}

# use_prefix NAME PREFIX
use_prefix() {
    run_case "$1.pkg_config.shared" with_pkg_config "$2" shared
    run_case "$1.pkg_config.static" with_pkg_config "$2" static
    run_case "$1.cmake" with_cmake "$2"
    run_case "$1.tools" tools_work "$2"
}

# The PATH that sudo gives, as a folder of links that surely has no Rust in it.
path_without_rust() {
    local folder
    folder=$(mktemp -d)
    ln -s /usr/bin/* "$folder"
    rm -f "$folder"/{cargo,rust}*
    echo "$folder"
}
