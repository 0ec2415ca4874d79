{{- if .Values.autoscaling.enabled }}
{{- if not (dig "input" "keyed_by_entity" false .Values.config) }}
{{- fail "autoscaling needs config.input.keyed_by_entity: true; without it, further replicas only stand by" }}
{{- end -}}
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  {{- include "streamkm.metadata" . | nindent 2 }}
spec:
  scaleTargetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: {{ include "streamkm.name" . }}
  minReplicas: {{ .Values.autoscaling.minReplicas }}
  maxReplicas: {{ .Values.autoscaling.maxReplicas }}
  metrics:
    - type: Pods
      pods:
        metric: {name: streamkm_consumer_lag_messages}
        target:
          type: AverageValue
          averageValue: {{ int64 .Values.autoscaling.lagPerReplica | quote }}
  # Each change moves shards, and lag grows while they are restored: so wait, and shrink a pod at a time.
  behavior:
    scaleUp:
      stabilizationWindowSeconds: 180
    scaleDown:
      stabilizationWindowSeconds: 1800
      policies:
        - {type: Pods, value: 1, periodSeconds: 600}
{{- end }}
