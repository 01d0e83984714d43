# shellcheck shell=bash
# What starting and stopping any server takes.

readonly START_DEADLINE_SECONDS=240 STOP_DEADLINE_SECONDS=60

free_port() { "$ROOT/tools/free-port"; }

# await_log_line PID_FILE LOG PATTERN: waits until a server logs that it is ready.
await_log_line() {
  local deadline=$((SECONDS + START_DEADLINE_SECONDS))
  until grep -q "$3" "$2"; do
    if ! recorded_process "$1" >/dev/null || ((SECONDS > deadline)); then
      grep -v '^\sat ' "$2" | tail -n 20 >&2 || true
      die "the server did not start; its log is $2"
    fi
    sleep 0.2
  done
}

# end_processes SIGNAL PID_FILE...: by force if they outlast the deadline.
end_processes() {
  local signal=$1 file pid deadline=$((SECONDS + STOP_DEADLINE_SECONDS))
  shift
  for file; do
    if pid=$(recorded_process "$file"); then kill "-$signal" "$pid" 2>/dev/null || true; fi
  done
  for file; do
    while pid=$(recorded_process "$file"); do
      ((SECONDS < deadline)) || kill -KILL "$pid" 2>/dev/null || true
      sleep 0.1
    done
  done
}
