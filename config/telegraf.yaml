# Telegraf's kafka output. Its sample config writes line protocol, keyed by host.
input:
  topics: [telegraf]
  format: influx  # or telegraf-json, where the output has data_format = "json"
  # With routing_tag = "host" in Telegraf, each host stays on one partition, so replicas can share the work.
  # keyed_by_entity: true
  # Hosts with the same value of a global tag can share a model:
  # model_by: [role]
