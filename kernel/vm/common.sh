# shellcheck shell=bash
# What the scripts of this folder share.
CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/syslace/vm
PATH=$PATH:/usr/sbin:/sbin

die() {
    echo "error: $*" >&2
    exit 125
}

# digest VERSION FILE...
digest() {
    { echo "$1" && cat "${@:2}"; } | sha256sum | cut -c-16
}

# cached FOLDER FUNCTION [LOCK]: has the function fill the folder unless it exists, and prints its name.
cached() {
    if [ ! -d "$1" ]; then
        [ -z "${ONLY_CACHED:-}" ] || die "this kernel is not in the cache; run: make eval-kernels"
        mkdir -p "$CACHE"
        # One lock for each kind of thing, since two kernel builds may share a tree.
        exec 9>"$CACHE/${3:-$2}.lock"
        flock 9
        if [ ! -d "$1" ]; then
            rm -rf "$1.partial"
            mkdir "$1.partial"
            "$2" "$1.partial" >&2
            mv "$1.partial" "$1"
        fi
    fi
    echo "$1"
}

# private_apt FORMAT [FIELD]...: from here on, apt has a source of that form for each of the system's
# Debian mirrors, and keeps its state in the current folder.
private_apt() {
    mkdir lists
    apt-get indextargets --format "$1" 'Origin: Debian' "${@:2}" | sort -u >sources.list
    printf '%s "%s";\n' Dir::Etc::SourceParts /dev/null Dir::Etc::SourceList "$PWD/sources.list" \
        Dir::State::Lists "$PWD/lists" Dir::Cache "$PWD" APT::Sandbox::User root >apt.conf
    export APT_CONFIG=$PWD/apt.conf
    apt-get -qq update
}
