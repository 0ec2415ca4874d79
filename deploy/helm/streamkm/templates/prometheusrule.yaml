{{- if .Values.prometheusRule.enabled -}}
{{- $release := printf "job=%q, namespace=%q" (include "streamkm.name" .) .Release.Namespace -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "streamkm.metadata" . | nindent 2 }}
    {{- with .Values.prometheusRule.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  {{- .Files.Get "files/rules.yaml" | replace `job="streamkm"` $release | replace "docs/runbook.md" .Values.prometheusRule.runbookUrl | fromYaml | toYaml | nindent 2 }}
{{- end }}
