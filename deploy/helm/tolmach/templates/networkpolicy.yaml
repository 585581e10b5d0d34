{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "tolmach.name" . }}
  labels: {{- include "tolmach.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "tolmach.selector" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{ port: 8080 }]
      {{- with .Values.networkPolicy.clients }}
      from: {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- /* An empty `from` would admit everyone. */}}
    {{- with .Values.networkPolicy.monitoring }}
    - ports: [{ port: 9090 }]
      from: {{- toYaml . | nindent 8 }}
    {{- end }}
  egress:
    {{- with .Values.networkPolicy.egress }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- if .Values.valkey.enabled }}
    - ports: [{ port: 6379 }]
      to:
        - podSelector:
            matchLabels: {{- include "tolmach.valkeySelector" . | nindent 14 }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "tolmach.name" . }}-valkey
  labels: {{- include "tolmach.valkeySelector" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "tolmach.valkeySelector" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{ port: 6379 }]
      from:
        - podSelector:
            matchLabels: {{- include "tolmach.selector" . | nindent 14 }}
{{- end }}
{{- end }}
