# The settings that most deployments touch. docs/configuration.md lists them all.
# Try it with: streamkm check --config config/streamkm.yaml

kafka:
  bootstrap_servers: 127.0.0.1:9092

input:
  topics: [metrics]
  format: json  # or influx, telegraf-json, otlp, otlp-json, prometheus-json, avro

output:
  alerts_topic: streamkm-alerts

detector:
  # Higher alerts more. `streamkm replay --budget 5` finds the value for five incidents a week.
  sensitivity: 1
  rules:
    # Fewer errors are no outage, and nor are a handful more.
    - metric: "*error*"
      direction: up
      min_absolute: 1
    # A change of under 10% in latency is not worth a page.
    - metric: "latency*"
      direction: up
      min_relative: 0.1

# No alerts and no learning while the databases are vacuumed.
mutes:
  - entities: "db-*"
    days: [sun]
    start: "02:00"
    duration: 2h
    timezone: Europe/Paris

telemetry:
  listen: 127.0.0.1:9464  # /metrics, /healthz and /readyz

status:
  listen: 127.0.0.1:9465  # the status page, which asks for no password
