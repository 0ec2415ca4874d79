# The OpenTelemetry Collector's kafka exporter.
input:
  topics: [otlp_metrics]
  format: otlp  # or otlp-json, where the exporter has encoding: otlp_json
  # An entity is a host, by default. To watch pods instead, with one model for each deployment:
  # entity_tags: [k8s.namespace.name, k8s.pod.name]
  # model_by: [k8s.namespace.name, k8s.deployment.name]
