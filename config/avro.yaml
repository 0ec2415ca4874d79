# Avro records with a Schema Registry header. Flat records such as {host, timestamp, cpu, memory} need no
# mapping; for others, input.mapping works as it does for JSON.
input:
  topics: [metrics]
  format: avro
  registry:
    url: http://schema-registry:8081
    # username: streamkm
    # password_file: /run/secrets/registry-password
