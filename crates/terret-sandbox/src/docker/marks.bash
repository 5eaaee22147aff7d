# Goes before both `keeper.bash` and `wrapper.bash`.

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
