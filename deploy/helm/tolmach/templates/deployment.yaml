apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "tolmach.name" . }}
  labels: {{- include "tolmach.labels" . | nindent 4 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ int .Values.replicas }}
  {{- end }}
  strategy:
    rollingUpdate:
      maxUnavailable: 0
  selector:
    matchLabels: {{- include "tolmach.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "tolmach.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations: {{- toYaml .Values.podAnnotations | nindent 8 }}
    spec:
      serviceAccountName: {{ include "tolmach.name" . }}
      automountServiceAccountToken: {{ .Values.serviceAccount.mountToken | default false }}
      {{- include "tolmach.podSecurity" 65532 | nindent 6 }}
      # After the drain, open streams get their error and the last spend is stored.
      terminationGracePeriodSeconds: {{ add .Values.preStopSeconds .Values.drainSeconds 15 }}
      imagePullSecrets: {{- toYaml .Values.image.pullSecrets | nindent 8 }}
      nodeSelector: {{- toYaml .Values.nodeSelector | nindent 8 }}
      tolerations: {{- toYaml .Values.tolerations | nindent 8 }}
      affinity: {{- toYaml .Values.affinity | nindent 8 }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "tolmach.selector" . | nindent 14 }}
      containers:
        - name: tolmach
          image: {{ printf "%s:%v" (required "set image.repository to where you pushed the image" .Values.image.repository) (.Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [serve]
          env:
            - { name: TOLMACH_CONFIG, value: /etc/tolmach/config/tolmach.toml }
            - { name: TOLMACH_LISTEN, value: "{{ .Values.bindAddress }}:8080" }
            - { name: TOLMACH_ADMIN, value: "{{ .Values.bindAddress }}:9090" }
            - name: TOLMACH_ADMIN_KEY
              valueFrom:
                secretKeyRef: { name: {{ quote .Values.secretName }}, key: admin-key, optional: true }
            - name: TOLMACH_METRICS_KEY
              valueFrom:
                secretKeyRef: { name: {{ quote .Values.secretName }}, key: metrics-key, optional: true }
            {{- with .Values.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          envFrom: {{- toYaml .Values.envFrom | nindent 12 }}
          ports:
            - { name: client, containerPort: 8080 }
            - { name: admin, containerPort: 9090 }
          startupProbe:
            httpGet: { path: /readyz, port: admin }
            periodSeconds: 1
            failureThreshold: 60
          readinessProbe:
            httpGet: { path: /readyz, port: admin }
            timeoutSeconds: 5
          livenessProbe:
            httpGet: { path: /healthz, port: admin }
            timeoutSeconds: 5
          {{- if .Values.preStopSeconds }}
          lifecycle:
            preStop:
              sleep: { seconds: {{ int .Values.preStopSeconds }} }
          {{- end }}
          resources: {{- toYaml .Values.resources | nindent 12 }}
          {{- include "tolmach.containerSecurity" . | nindent 10 }}
          volumeMounts:
            - { name: config, mountPath: /etc/tolmach/config, readOnly: true }
            - { name: secrets, mountPath: /etc/tolmach/secrets, readOnly: true }
            # `tolmach usage` sorts a large ledger there.
            - { name: tmp, mountPath: /tmp }
            {{- if .Values.tls.secretName }}
            - { name: tls, mountPath: /etc/tolmach/tls, readOnly: true }
            {{- end }}
      volumes:
        - name: tmp
          emptyDir: {}
        - name: config
          configMap: { name: {{ include "tolmach.name" . }} }
        - name: secrets
          secret: { secretName: {{ quote .Values.secretName }}, defaultMode: 0440 }
        {{- with .Values.tls.secretName }}
        - name: tls
          secret: { secretName: {{ quote . }}, defaultMode: 0440 }
        {{- end }}
