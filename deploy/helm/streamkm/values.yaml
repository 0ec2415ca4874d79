image:
  # Build deploy/Dockerfile, push it to your registry, and name it here.
  repository: localhost/streamkm
  tag: "" # the chart's appVersion
  pullPolicy: IfNotPresent
imagePullSecrets: []

# One replica works and the others stand by. With config.input.keyed_by_entity, they share the partitions.
replicas: 2

# The config file, as docs/configuration.md describes it. A change restarts the pods.
config:
  kafka:
    bootstrap_servers: kafka:9092
  input:
    topics: metrics
  entities:
    limit: 20000 # per shard; at 16 metrics an entity, one shard fits the memory below

# A Secret whose keys become files in /etc/streamkm/secrets, for settings such as kafka.sasl_password_file.
existingSecret: ""
# Container variables, for settings such as STREAMKM_ALERTMANAGER__URLS from a secretKeyRef.
env: []
envFrom: []

# The status page has no authentication, so it stays on the pod's loopback, for `kubectl port-forward`.
# This opens it to the whole cluster, on port 9465 of the Service.
exposeStatusPage: false
# The address that pods listen on; "[::]" in an IPv6 cluster.
listenHost: 0.0.0.0

resources:
  requests: {cpu: 500m, memory: 2Gi}
  limits: {memory: 2Gi}

# How long a rollout waits for a pod to restore its models and turn ready. Liveness holds meanwhile.
progressDeadlineSeconds: 1800
# Time for the last checkpoint. Keep it above config.delivery.shutdown_timeout.
terminationGracePeriodSeconds: 45

disruptionBudget:
  enabled: true
  maxUnavailable: 1

# Scale on lag. It needs config.input.keyed_by_entity, and an adapter that serves the pod metric
# streamkm_consumer_lag_messages through the custom metrics API.
autoscaling:
  enabled: false
  minReplicas: 2
  maxReplicas: 8 # replicas beyond the number of partitions only stand by
  lagPerReplica: 100000

# These two need the Prometheus Operator. `labels` are those that your Prometheus selects by.
serviceMonitor:
  enabled: false
  interval: 15s
  labels: {}
prometheusRule:
  enabled: false
  runbookUrl: docs/runbook.md # where your copy can be read
  labels: {}

# A ConfigMap for Grafana's dashboard sidecar. One release's copy serves all releases.
dashboards:
  enabled: false
  labels: {grafana_dashboard: "1"}
  annotations: {}

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}

# An existing service account, for a cloud identity such as MSK IAM's. streamkm never calls the Kubernetes API.
serviceAccountName: ""
podAnnotations: {}
podLabels: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
