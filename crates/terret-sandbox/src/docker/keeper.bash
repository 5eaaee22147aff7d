# A container's main process. It ends, and the container with it, when Terret's end of its input closes.
# Its arguments are folders that must be writable. A line of input is a signal and the mark to send it to, or a
# question, whose answer is `y` or `n`.

for folder; do
    [[ -w $folder ]] || { echo "$folder cannot be written by user $UID of the container"; exit 1; }
done
echo ready

# Lists in `found` each process whose soft limit on file locks is the mark. It fails if one went while it looked, as
# that may have left a child which it did not see.
find_marked() {
    local limits text whole=0
    found=()
    for limits in /proc/[0-9]*/limits; do
        text=
        read -r -d '' text <"$limits"
        [[ $text ]] || whole=1
        [[ $text == *" $1 "* ]] && found+=("${limits//[^0-9]/}")
    done 2>/dev/null
    return "$whole"
}

# Whether exactly this many processes wear the mark.
count_is() {
    { find_marked "$1" || find_marked "$1" || find_marked "$1"; } && [[ ${#found[@]} == "$2" ]]
}

# Signals each marked process, and fails if there was none left to signal.
send() {
    local pid none=1
    find_marked "$2"
    for pid in "${found[@]}"; do
        [[ $sent == *" $pid "* ]] && continue
        kill -s "$1" "$pid" 2>/dev/null
        sent+="$pid " none=0
    done
    return "$none"
}

# Has the wrapper of the one process that was found put a marker in its output.
flush() {
    local status
    read -r -d '' status <"/proc/${found[0]}/status"
    [[ $status =~ PPid:.([1-9][0-9]+|[2-9]) ]] && kill -s USR1 "${BASH_REMATCH[1]}"
} 2>/dev/null

while read -r order mark; do
    sent=' '
    case $order in
        PING) printf y ;;
        GONE) count_is "$mark" 0 && printf y || printf n ;;
        ALONE) count_is "$mark" 1 && flush && printf y || printf n ;;
        KILL) while send KILL "$mark"; do :; done ;;
        *) send "$order" "$mark" ;;
    esac
done
