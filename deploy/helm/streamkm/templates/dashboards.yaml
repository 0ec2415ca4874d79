{{- if .Values.dashboards.enabled -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "streamkm.name" . }}-dashboards
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- merge (include "streamkm.metadata" . | fromYaml).labels .Values.dashboards.labels | toYaml | nindent 4 }}
  annotations:
    {{- toYaml .Values.dashboards.annotations | nindent 4 }}
data:
  {{- /* The sidecar puts every ConfigMap's files in one folder, so their names must be ours alone. */}}
  {{- range $path, $_ := .Files.Glob "files/dashboards/*.json" }}
  streamkm-{{ base $path }}: {{ $.Files.Get $path | fromJson | toRawJson | quote }}
  {{- end }}
{{- end }}
