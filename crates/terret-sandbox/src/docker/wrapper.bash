# Starts a process, wearing the mark by which the keeper finds all that it starts in turn.
# Arguments: the mark, `terminal` or `pipes`, the working folder, and then the program with its own arguments.
# It prints one ACK when the process is about to start. Anything else is the reason why it cannot.

cd -- "$3" 2>/dev/null || { echo "there is no folder $3"; exit; }
type -P -- "$4" >/dev/null || { echo "$4: there is no such program in the image"; exit; }

become() {
    ulimit -S -x "$1"
    printf '\6'
    exec -- "${@:4}"
}

[[ $2 == terminal ]] && become "$@"

# The engine reports no exit while a child holds the output open, so the exit is announced in each stream itself.
# SIGUSR1 asks for a marker, which tells the reader that it has all the output so far.
set -m
exec 3>&2 2>/dev/null
trap 'printf "\6%s=---" "$1"; asked=1' USR1
(become "$@") <&0 2>&3 3>&- &
until asked=; wait $!; status=$?; [[ -z $asked ]]; do :; done
# With nothing left running, no more output can follow.
count_is "$1" 0 && printf '\6%s=end' "$1"
printf '\6%s=%03d' "$1" "$status"
printf '\6%s=%03d' "$1" "$status" >&3
exit "$status"
