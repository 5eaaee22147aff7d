# A container's main process. It ends, and the container with it, when Terret's end of its input closes.
# Its arguments are folders that must be writable. A line of input is `PING`, or a signal and the mark to send it to.

for folder; do
    [[ -w $folder ]] || { echo "$folder cannot be written by user $UID of the container"; exit 1; }
done
echo ready

# Signals each process whose soft limit on file locks is the mark, and fails if there was none left to signal.
send() {
    local limits text pid found=1
    for limits in /proc/[0-9]*/limits; do
        pid=${limits//[^0-9]/} text=
        read -r -d '' text <"$limits"
        if [[ $text == *" $2 "* && $sent != *" $pid "* ]]; then
            kill -s "$1" "$pid"
            sent+="$pid " found=0
        fi
    done 2>/dev/null
    return "$found"
}

while read -r signal mark; do
    sent=' '
    case $signal in
        PING) echo alive ;;
        KILL) while send KILL "$mark"; do :; done ;;
        *) send "$signal" "$mark" ;;
    esac
done
