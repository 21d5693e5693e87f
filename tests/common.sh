# shellcheck shell=bash
# What the test scripts share: private namespaces, and the count of results.

PATH=$PATH:/usr/sbin:/sbin
passed=0
failed=0

# A missing facility is no fault of the library, but CI must not pass without its tests.
cannot_run() {
    echo "SKIP $0 cannot run: $1"
    if [[ -n ${CI:-} ]]; then
        echo "0 passed, 1 failed"
        exit 1
    fi
    echo "0 passed, 0 failed, 1 skipped"
    exit 0
}

require_commands() {
    local name
    for name in "$@"; do
        command -v "$name" >/dev/null || cannot_run "$name is missing; see tests/install-packages"
    done
}

# Runs the calling script anew where loopback is the only network, and where no process or
# shared memory outlives it. Takes the script's arguments.
isolate() {
    if [[ -n ${TESTS_ISOLATED:-} ]]; then
        ip link set lo up
        mount -t sysfs sysfs /sys
        mount -t tmpfs tmpfs /dev/shm
        return
    fi
    local namespaces=(--net --uts --ipc --pid --fork --kill-child --mount-proc)
    ((EUID == 0)) || namespaces+=(--user --map-root-user)
    require_commands ip unshare
    unshare "${namespaces[@]}" true || cannot_run "it needs root or unprivileged user namespaces"
    TESTS_ISOLATED=1 exec unshare "${namespaces[@]}" bash "$0" "$@"
}

# run_case NAME COMMAND...: runs the command if NAME matches $ONLY, and shows its output on failure.
run_case() {
    local name=$1 started=$SECONDS output
    shift
    # shellcheck disable=SC2053
    [[ $name == ${ONLY:-*} ]] || return 0
    if output=$("$@" 2>&1 </dev/null); then
        passed=$((passed + 1))
        printf '%-44s %4ds  ok\n' "$name" $((SECONDS - started))
    else
        failed=$((failed + 1))
        printf '%-44s %4ds  FAIL\n' "$name" $((SECONDS - started))
        tail -n 30 <<<"$output" | sed 's/^/    /'
    fi
}

# within SECONDS COMMAND...: repeats the command until it succeeds.
within() {
    local deadline=$((SECONDS + $1))
    shift
    until "$@"; do
        ((SECONDS <= deadline)) || return 1
        sleep 0.05
    done
}

summarise() {
    echo "$passed passed, $failed failed"
    ((passed > 0 && failed == 0))
}
