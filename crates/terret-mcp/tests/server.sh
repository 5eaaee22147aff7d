#!/bin/sh
# A stdio MCP server with a tool for each way that a server can behave. It notes what it sees in its working folder.
echo $$ >>started
[ -z "${FAIL_WITH:-}" ] || { echo "cannot log in with $FAIL_WITH" >&2; exit 1; }
[ ! -e broken ] || exit 1
while [ -e hold ]; do sleep 0.05; done
sleep 600 &
echo $! >>started

tool() { printf '{"name":"%s","inputSchema":{"type":"object"}%s}' "$1" "${2:-}"; }
answer() { printf '{"jsonrpc":"2.0","id":%s,"result":%s}\n' "$id" "$1"; }
say() { answer "{\"content\":[{\"type\":\"text\",\"text\":\"$1\"}]${2:-}}"; }
tools="$(tool env ',"annotations":{"readOnlyHint":true}'),$(tool odd.name),$(tool hang),$(tool crash),$(tool grow)"

while read -r line; do
    id=$(printf '%s' "$line" | sed -n 's/.*"id":\([0-9]*\).*/\1/p')
    case $line in
    *'"initialize"'*) answer '{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"s","version":"1"}}' ;;
    *'"tools/list"'*) answer "{\"tools\":[$tools]}" ;;
    *'"notifications/cancelled"'*) touch cancelled ;;
    *'"name":"env"'*) say "given=${GIVEN:-} key=${OPENAI_API_KEY:-}" ;;
    *'"name":"odd.name"'*) say 'it went wrong' ',"isError":true' ;;
    *'"name":"hang"'*) touch hanging ;;
    *'"name":"crash"'*) exit 1 ;;
    *'"name":"grow"'*)
        tools="$tools,$(tool picture)"
        echo '{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}'
        say grown
        ;;
    *'"name":"picture"'*) answer '{"content":[{"type":"image","mimeType":"image/png","data":"AAAA"}]}' ;;
    esac
done
