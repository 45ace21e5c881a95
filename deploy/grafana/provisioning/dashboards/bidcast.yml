apiVersion: 1
providers:
  - name: bidcast
    type: file
    options: { path: /etc/grafana/dashboards }
