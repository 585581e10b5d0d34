apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "tolmach.name" . }}
  labels: {{- include "tolmach.labels" . | nindent 4 }}
  annotations: {{- toYaml .Values.serviceAccount.annotations | nindent 4 }}
