apiVersion: 1
providers:
  - name: Tolmach
    type: file
    options:
      path: /etc/dashboards
