# A container's main process. It ends, and the container with it, when Terret's end of its input closes.
# Its arguments are folders that must be writable. A line of input is a signal and the mark to send it to, or a
# question, whose answer is `y` or `n`.

for folder; do
    [[ -w $folder ]] || { echo "$folder cannot be written by user $UID of the container"; exit 1; }
done
echo ready
found=()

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
        ALONE) count_is "$mark" 1 && flush && printf y || printf n ;;
        KILL) while send KILL "$mark"; do :; done ;;
        *) send "$order" "$mark" ;;
    esac
done
