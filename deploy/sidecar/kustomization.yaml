# kubectl apply --kustomize deploy/sidecar
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - app.yaml
  - podmonitor.yaml # needs the Prometheus operator

# Set both to images that your cluster can pull.
images:
  - name: tolmach
    newName: tolmach
    newTag: 0.2.0
  - name: your-app
    newName: your-app

configMapGenerator:
  - name: tolmach-sidecar
    files: [tolmach.toml]
    options:
      # Tolmach reloads a changed config, so the pods need not be replaced.
      disableNameSuffixHash: true
