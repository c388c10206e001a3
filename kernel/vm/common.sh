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

# cached FOLDER FUNCTION: has the function fill the folder unless it exists, and prints its name.
cached() {
    if [ ! -d "$1" ]; then
        mkdir -p "$CACHE"
        # One lock for each kind of thing, since two kernel builds share a tree.
        exec 9>"$CACHE/$2.lock"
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
