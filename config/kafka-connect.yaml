# Kafka Connect's JSON converter with schemas.enable=true:
#   {"schema": {...}, "payload": {"host": "web-7", "ts": 1767225600000, "cpu": 0.31}}
# Decimal columns need decimal.format=NUMERIC in the converter; by default it writes them in base64.
input:
  topics: [metrics]
  format: json
  entity_tags: [payload.host]
  mapping:
    timestamp: [payload.ts]
    metrics: ["payload.*"]  # every other field, named without "payload."
