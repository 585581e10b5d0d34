apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "tolmach.name" . }}
  labels: {{- include "tolmach.labels" . | nindent 4 }}
spec:
  maxUnavailable: {{ .Values.disruptionBudget.maxUnavailable }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "tolmach.selector" . | nindent 6 }}
