apiVersion: v1
kind: Service
metadata:
  name: {{ include "tolmach.name" . }}
  labels: {{- include "tolmach.labels" . | nindent 4 }}
  annotations: {{- toYaml .Values.service.annotations | nindent 4 }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "tolmach.selector" . | nindent 4 }}
  ports:
    - name: {{ empty .Values.tls.secretName | ternary "http" "https" }}
      port: {{ int .Values.service.port }}
      targetPort: client
---
# Apart from the other, so that a load balancer never publishes it.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "tolmach.name" . }}-admin
  labels: {{- include "tolmach.labels" . | nindent 4 }}
    app.kubernetes.io/component: admin
spec:
  clusterIP: None
  selector: {{- include "tolmach.selector" . | nindent 4 }}
  ports:
    - { name: admin, port: 9090, targetPort: admin }
