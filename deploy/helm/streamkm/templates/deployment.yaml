apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "streamkm.metadata" . | nindent 2 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ .Values.replicas }}
  {{- end }}
  progressDeadlineSeconds: {{ .Values.progressDeadlineSeconds }}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      {{- include "streamkm.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "streamkm.selector" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations:
        {{- merge (dict "checksum/config" (toYaml .Values.config | sha256sum)) .Values.podAnnotations | toYaml | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      # Service links would add STREAMKM_ variables, which is where settings come from.
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ .Values.terminationGracePeriodSeconds }}
      securityContext:
        {{- toYaml .Values.podSecurityContext | nindent 8 }}
      {{- range $key := list "imagePullSecrets" "serviceAccountName" "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
      {{- with get $.Values $key }}
      {{- dict $key . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "streamkm.selector" . | nindent 14 }}
      containers:
        - name: streamkm
          image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [run, --config, /etc/streamkm/config/streamkm.yaml]
          env:
            - name: STREAMKM_TELEMETRY__LISTEN
              value: "{{ .Values.listenHost }}:9464"
            {{- if .Values.exposeStatusPage }}
            - name: STREAMKM_STATUS__LISTEN
              value: "{{ .Values.listenHost }}:9465"
            {{- end }}
            {{- with .Values.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          {{- with .Values.envFrom }}
          envFrom:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - {name: metrics, containerPort: 9464}
            {{- if .Values.exposeStatusPage }}
            - {name: status, containerPort: 9465}
            {{- end }}
          # /healthz holds through a restore of any length, and while Kafka is away; /readyz does not.
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 15
            timeoutSeconds: 10
            failureThreshold: 4
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            {{- toYaml .Values.securityContext | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: config, mountPath: /etc/streamkm/config, readOnly: true}
            - {name: tmp, mountPath: /tmp}
            {{- if .Values.existingSecret }}
            - {name: secrets, mountPath: /etc/streamkm/secrets, readOnly: true}
            {{- end }}
      volumes:
        - name: config
          configMap:
            name: {{ include "streamkm.name" . }}
        - name: tmp
          emptyDir: {sizeLimit: 256Mi}
        {{- with .Values.existingSecret }}
        - name: secrets
          secret:
            secretName: {{ quote . }}
        {{- end }}
