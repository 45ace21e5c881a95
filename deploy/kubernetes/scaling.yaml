apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: bidcast
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: bidcast }
  minReplicas: 3
  maxReplicas: 30
  metrics:
    - type: Resource
      resource:
        name: cpu
        # Batches grow with load, so a worker at this level still has most of its capacity to spare.
        target: { type: Utilization, averageUtilization: 70 }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: bidcast
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app: bidcast }
