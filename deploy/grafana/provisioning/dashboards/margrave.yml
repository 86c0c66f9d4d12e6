apiVersion: 1
providers:
  - name: Margrave
    type: file
    options:
      path: /etc/grafana/dashboards
