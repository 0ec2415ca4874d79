apiVersion: v1
kind: Service
metadata:
  {{- include "streamkm.metadata" . | nindent 2 }}
spec:
  selector:
    {{- include "streamkm.selector" . | nindent 4 }}
  ports:
    - {name: metrics, port: 9464, targetPort: metrics}
    {{- if .Values.exposeStatusPage }}
    - {name: status, port: 9465, targetPort: status}
    {{- end }}
