{{- define "streamkm.name" -}}
{{ contains "streamkm" .Release.Name | ternary .Release.Name (print .Release.Name "-streamkm") }}
{{- end }}

{{- define "streamkm.selector" -}}
app.kubernetes.io/name: streamkm
app.kubernetes.io/instance: {{ quote .Release.Name }}
{{- end }}

{{/* Name, namespace and labels. The labels come last, so that a template can add to them. */}}
{{- define "streamkm.metadata" -}}
name: {{ include "streamkm.name" . }}
namespace: {{ quote .Release.Namespace }}
labels:
  {{- include "streamkm.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ quote .Chart.AppVersion }}
  app.kubernetes.io/managed-by: {{ .Release.Service }}
  helm.sh/chart: {{ .Chart.Name }}-{{ .Chart.Version }}
{{- end }}
