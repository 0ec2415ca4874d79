# Vector's kafka sink with the JSON codec: a message for each sample.
#   {"name": "load1", "namespace": "host", "tags": {"host": "web-7"}, "kind": "absolute", "gauge": {"value": 0.7}}
input:
  topics: [metrics]
  format: json
  entity_tags: [tags.host]
  mapping:
    name: [namespace, name]
    tags: ["tags.*"]
    metrics: ["gauge.*", "counter.*"]
    counters: ["counter.*"]
    delta_when: {kind: incremental}
