# Alerts show at http://localhost:9093. To be notified, give the receiver a destination.
route:
  receiver: nobody
  group_by: [alertname]
receivers:
  - name: nobody
