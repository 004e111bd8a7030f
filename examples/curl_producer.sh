#!/bin/sh
# A producer with no SDK. Start `rollscope serve`, then: sh examples/curl_producer.sh
set -eu
url=${ROLLSCOPE_URL:-http://127.0.0.1:8700}
sender="$(date +%s)-$$"
batches=0

# A batch needs an id of its own. Sending one again is safe, since it counts once.
send() {
    batches=$((batches + 1))
    curl --silent --show-error --fail --retry 5 "$url/api/v1/events" \
        --header 'Content-Type: application/json' \
        --data "{\"id\": \"$sender-$batches\", \"run\": \"curl\", \"events\": [$1]}"
    echo
}

send '{"type": "start", "time": '"$(date +%s)"'}, {"type": "rate", "time": '"$(date +%s)"', "usd_per_hour": 36}'
for step in 1 2 3; do
    sleep 1
    at='"time": '"$(date +%s)"', "step": '"$step"
    send '{"type": "rollout", '"$at"', "group": "p1", "reward": 1, "passed": true},
          {"type": "rollout", '"$at"', "group": "p1", "reward": 0, "passed": false},
          {"type": "step", '"$at"', "metrics": {"actor/grad_norm": 0.'"$step"'}}'
done
send '{"type": "end", "time": '"$(date +%s)"'}'
echo "$url/runs/curl"
