apiVersion: v1
kind: Namespace
metadata:
  name: margrave
  labels:
    pod-security.kubernetes.io/enforce: restricted
