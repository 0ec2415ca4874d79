# prometheus-kafka-adapter: a message for each sample, with no key.
input:
  topics: [metrics]
  format: prometheus-json
  # An entity is an instance, by default. To give all instances of a job one model:
  # model_by: [job]
