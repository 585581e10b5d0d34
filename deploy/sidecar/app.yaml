apiVersion: v1
kind: ServiceAccount
metadata:
  name: app
  # IRSA. EKS Pod Identity needs no annotation, only an association with this account.
  # annotations:
  #   eks.amazonaws.com/role-arn: arn:aws:iam::ACCOUNT_ID:role/tolmach
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: app
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: app
  template:
    metadata:
      labels:
        app.kubernetes.io/name: app
        tolmach-sidecar: "true"
      annotations:
        # Only the sidecar gets the role's credentials. Remove this if the app calls AWS itself.
        eks.amazonaws.com/skip-containers: app
    spec:
      serviceAccountName: app
      automountServiceAccountToken: false
      # A Service named tolmach would otherwise fill the environment with TOLMACH_ variables.
      enableServiceLinks: false
      # For the app's shutdown and then the sidecar's, which gets its SIGTERM only once the app has exited.
      terminationGracePeriodSeconds: 330
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      initContainers:
        - name: tolmach
          image: tolmach
          restartPolicy: Always
          # Traffic stays on loopback. Probes and scrapes come from outside the pod.
          args: [serve, --config, /etc/tolmach/tolmach.toml, --listen, "127.0.0.1:8080", --admin, "0.0.0.0:9090"]
          ports:
            - name: tolmach-admin
              containerPort: 9090
          # The app starts once this passes.
          startupProbe:
            httpGet: { path: /readyz, port: 9090 }
            periodSeconds: 1
            failureThreshold: 30
          livenessProbe:
            httpGet: { path: /healthz, port: 9090 }
            timeoutSeconds: 5
          resources:
            requests: { cpu: 20m, memory: 32Mi }
            limits: { memory: 256Mi }
          securityContext:
            runAsUser: 65532
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: tolmach
              mountPath: /etc/tolmach
              readOnly: true
      containers:
        - name: app
          image: your-app
          # The SDKs insist on a key, which the sidecar ignores.
          env:
            - { name: OPENAI_BASE_URL, value: "http://127.0.0.1:8080/v1" }
            - { name: OPENAI_API_KEY, value: unused }
            - { name: ANTHROPIC_BASE_URL, value: "http://127.0.0.1:8080" }
            - { name: ANTHROPIC_API_KEY, value: unused }
            - { name: GOOGLE_GEMINI_BASE_URL, value: "http://127.0.0.1:8080" }
            - { name: GEMINI_API_KEY, value: unused }
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
      volumes:
        - name: tolmach
          configMap:
            name: tolmach-sidecar
