# Flat JSON objects, each a whole vector:
#   {"device": "pump-7", "site": "north", "at": 1767225600000, "pressure": 2.4, "rpm": 1480, "firmware": 12}
input:
  topics: [sensors]
  format: json
  entity_tags: [site, device]  # the entity is "north/pump-7"
  mapping:
    timestamp: [at]
    metrics: [pressure, rpm]  # leave this out to take every other top-level field
