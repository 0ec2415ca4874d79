kafka:
  bootstrap_servers: kafka:19092
input:
  topics: metrics
alertmanager:
  urls: http://alertmanager:9093
  status_url: http://localhost:9465
status:
  listen: 0.0.0.0:9465 # inside the container; compose publishes it on the host's loopback only
