apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "tolmach.name" . }}
  labels: {{- include "tolmach.labels" . | nindent 4 }}
data:
  tolmach.toml: |
    {{- .Values.config | trimPrefix "\ufeff" | replace "\r\n" "\n" | trim | nindent 4 }}

    [shutdown]
    drain = {{ int .Values.drainSeconds }}

    [store]
    {{- if .Values.valkey.enabled }}
    url = "redis://{{ include "tolmach.name" . }}-valkey:6379"
    password = { file = "/etc/tolmach/secrets/valkey-password" }
    {{- else }}
    url = { file = "/etc/tolmach/secrets/store-url" }
    {{- end }}
    {{- if .Values.tls.secretName }}

    [tls]
    cert_file = "/etc/tolmach/tls/tls.crt"
    key_file = "/etc/tolmach/tls/tls.key"
    {{- end }}
