apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: margrave
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/name: margrave }
  policyTypes: [Ingress, Egress]
  ingress:
    # Callers, in any namespace, carry this label.
    - from:
        - namespaceSelector: {}
          podSelector:
            matchLabels: { margrave-client: "true" }
      ports: [{ port: grpc }]
    - from:
        - namespaceSelector:
            matchLabels: { kubernetes.io/metadata.name: monitoring }
      ports: [{ port: metrics }]
  egress:
    # DNS, and the object store. Add the ports of a Dask scheduler or a trace collector.
    - ports:
        - { port: 53, protocol: UDP }
        - { port: 53, protocol: TCP }
        - { port: 443, protocol: TCP }
