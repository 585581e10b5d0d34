apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: tolmach-sidecar
spec:
  selector:
    matchLabels:
      tolmach-sidecar: "true"
  podMetricsEndpoints:
    - port: tolmach-admin
      path: /metrics
