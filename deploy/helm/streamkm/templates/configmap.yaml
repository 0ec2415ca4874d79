{{- $config := toYaml .Values.config }}
{{- if regexMatch "(?m)^\\s*\\w*password:|://[^\\s/]*@" $config }}
{{- fail "config holds a password, which a ConfigMap would expose: use existingSecret with a _file setting, or env with a secretKeyRef" }}
{{- end }}
{{- if or (dig "telemetry" "listen" "" .Values.config) (dig "status" "listen" "" .Values.config) }}
{{- fail "the chart sets the listen addresses: remove them from config, and see listenHost and exposeStatusPage" }}
{{- end -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "streamkm.metadata" . | nindent 2 }}
data:
  streamkm.yaml: |
    {{- $config | nindent 4 }}
