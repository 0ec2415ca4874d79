apiVersion: 1
providers:
  - name: streamkm
    type: file
    options:
      path: /etc/grafana/dashboards
