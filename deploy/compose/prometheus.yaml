global:
  scrape_interval: 5s
  evaluation_interval: 15s
rule_files: [rules.yaml]
alerting:
  alertmanagers:
    - static_configs:
        - targets: ["alertmanager:9093"]
scrape_configs:
  - job_name: streamkm # the rules select this name
    static_configs:
      - targets: ["streamkm:9464"]
