{{- if .Values.ingress.enabled }}
{{- $host := required "set ingress.host" .Values.ingress.host }}
{{- $backend := dict "nginx.ingress.kubernetes.io/backend-protocol" (empty .Values.tls.secretName | ternary "HTTP" "HTTPS") }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{ include "tolmach.name" . }}
  labels: {{- include "tolmach.labels" . | nindent 4 }}
  annotations: {{- merge dict .Values.ingress.annotations $backend | toYaml | nindent 4 }}
spec:
  {{- with .Values.ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  tls:
    - hosts: [{{ quote $host }}]
      {{- with .Values.ingress.secretName }}
      secretName: {{ quote . }}
      {{- end }}
  rules:
    - host: {{ quote $host }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: {{ include "tolmach.name" . }}
                port: { number: {{ int .Values.service.port }} }
{{- end }}
