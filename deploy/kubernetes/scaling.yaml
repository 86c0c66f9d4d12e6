apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: margrave
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: margrave }
  minReplicas: 2
  maxReplicas: 10
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: { type: Utilization, averageUtilization: 70 }
  behavior:
    # A replica that stops fails its unfinished fits, so shrink slowly.
    scaleDown: { stabilizationWindowSeconds: 900 }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: margrave
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app.kubernetes.io/name: margrave }
