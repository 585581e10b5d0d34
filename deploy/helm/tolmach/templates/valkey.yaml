{{- if .Values.valkey.enabled }}
{{- $name := printf "%s-valkey" (include "tolmach.name" .) }}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{- include "tolmach.valkeySelector" . | nindent 4 }}
spec:
  selector: {{- include "tolmach.valkeySelector" . | nindent 4 }}
  ports:
    - { name: valkey, port: 6379 }
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  labels: {{- include "tolmach.valkeySelector" . | nindent 4 }}
spec:
  serviceName: {{ $name }}
  replicas: 1
  selector:
    matchLabels: {{- include "tolmach.valkeySelector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "tolmach.valkeySelector" . | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      {{- include "tolmach.podSecurity" 999 | nindent 6 }}
      imagePullSecrets: {{- toYaml .Values.image.pullSecrets | nindent 8 }}
      containers:
        - name: valkey
          image: {{ quote .Values.valkey.image }}
          # Like Tolmach, it drops the line break that a Secret made from a file ends with.
          # Spend has no expiry, so under this policy it is never evicted.
          command:
            - sh
            - -c
            - >-
              exec valkey-server --dir /data --appendonly yes
              --requirepass "$(printf %s "$PASSWORD" | tr -d '\r\n')"
              --maxmemory {{ .Values.valkey.maxMemory }} --maxmemory-policy volatile-lru
          env:
            - name: PASSWORD
              valueFrom:
                secretKeyRef: { name: {{ quote .Values.secretName }}, key: valkey-password }
          ports:
            - { name: valkey, containerPort: 6379 }
          readinessProbe:
            tcpSocket: { port: valkey }
            periodSeconds: 2
          resources: {{- toYaml .Values.valkey.resources | nindent 12 }}
          {{- include "tolmach.containerSecurity" . | nindent 10 }}
          volumeMounts:
            - { name: data, mountPath: /data }
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.valkey.storageClassName }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests:
            storage: {{ .Values.valkey.storage }}
{{- end }}
