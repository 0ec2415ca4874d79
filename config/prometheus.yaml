# prometheus-kafka-adapter: a message for each sample, with no key.
input:
  topics: [metrics]
  format: prometheus-json
  # An entity is an instance, by default. To give all instances of a job one model:
  # model_by: [job]
  # Where samples have a pod label, name the entity by it, or else it would set each pod's metrics apart:
  # entity_tags: [namespace, pod]
