image:
  # Required: where you pushed the image of deploy/Dockerfile.
  repository: ""
  # Default: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# The config file. The chart sets the addresses and adds [store], [shutdown] and [tls], so leave those out.
# A change reaches the running pods within about a minute.
config: |
  access_log = "json"

  [providers.aws]
  kind = "bedrock"
  region = "us-east-1"

  [keys.team]
  key = { file = "/etc/tolmach/secrets/team-key" }

# Your Secret. Each of its entries is a file in /etc/tolmach/secrets, and `admin-key`, if present, opens the status page.
# `metrics-key`, if present, closes /metrics to scrapers that lack it.
# A client key such as `team-key` needs at least 16 random characters.
secretName: tolmach
env: []
envFrom: []

replicas: 2
autoscaling:
  # Replaces `replicas`.
  enabled: false
  minReplicas: 2
  maxReplicas: 10
  targetCPUUtilizationPercentage: 70
disruptionBudget:
  maxUnavailable: 1

# How long a stopping pod goes on accepting, while load balancers learn of it, and then lets open streams finish.
preStopSeconds: 10
drainSeconds: 300

# Keep the memory limit at twice the config's limits.in_flight, or more.
resources:
  requests: { cpu: 250m, memory: 128Mi }
  limits: { memory: 512Mi }

serviceAccount:
  # For IRSA: eks.amazonaws.com/role-arn. EKS Pod Identity needs none.
  annotations: {}
  # Mount the pods' own token, for an issuer's `jwks_token` and `ca_file`.
  mountToken: false
podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}

# "[::]" on an IPv6 cluster.
bindAddress: 0.0.0.0
service:
  type: ClusterIP
  port: 8080
  annotations: {}
tls:
  # A kubernetes.io/tls Secret, with which the pods themselves serve HTTPS.
  secretName: ""

ingress:
  enabled: false
  className: nginx
  host: ""
  # The kubernetes.io/tls Secret for `host`.
  secretName: ""
  # For ingress-nginx: large bodies, no buffering, long silences. Other controllers need their own.
  annotations:
    nginx.ingress.kubernetes.io/proxy-body-size: 64m
    nginx.ingress.kubernetes.io/proxy-buffering: "off"
    nginx.ingress.kubernetes.io/proxy-request-buffering: "off"
    nginx.ingress.kubernetes.io/proxy-read-timeout: "3600"
    nginx.ingress.kubernetes.io/proxy-send-timeout: "3600"

serviceMonitor:
  # Needs the Prometheus operator.
  enabled: false
  interval: 30s
  # Send the entry `metrics-key` of your Secret with each scrape.
  metricsKey: false
  labels: {}

networkPolicy:
  enabled: true
  # Peers that may reach the client port. Empty admits any, since each needs a key.
  clients: []
  # Peers that may reach the admin port, whose metrics name each key's spend.
  monitoring:
    - podSelector: {}
    - namespaceSelector:
        matchLabels:
          kubernetes.io/metadata.name: monitoring
  # Besides the chart's Valkey. Add the ports of your own model servers, HTTPS_PROXY or Valkey, and that of
  # the API server (often 6443) if it is an issuer.
  egress:
    - ports:
        - { port: 53, protocol: UDP }
        - { port: 53, protocol: TCP }
        - { port: 443, protocol: TCP }
    # The agent of EKS Pod Identity.
    - to:
        - ipBlock: { cidr: 169.254.170.23/32 }
      ports:
        - { port: 80, protocol: TCP }
    # The metadata server of GKE's Workload Identity: with Dataplane V2, and without it.
    - to:
        - ipBlock: { cidr: 169.254.169.254/32 }
      ports:
        - { port: 80, protocol: TCP }
        - { port: 8080, protocol: TCP }
    - to:
        - ipBlock: { cidr: 169.254.169.252/32 }
      ports:
        - { port: 987, protocol: TCP }
        - { port: 988, protocol: TCP }

# Holds limits, spend and stored reasoning for all replicas. Its password is the entry `valkey-password` of your Secret.
valkey:
  # When false, the entry `store-url` of your Secret gives the redis:// or rediss:// URL of your own.
  enabled: true
  image: valkey/valkey:8.1
  maxMemory: 256mb
  storage: 2Gi
  storageClassName: ""
  resources:
    requests: { cpu: 50m, memory: 64Mi }
    limits: { memory: 512Mi }
