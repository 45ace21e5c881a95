apiVersion: apps/v1
kind: Deployment
metadata:
  name: bidcast
spec:
  # The autoscaler in scaling.yaml sets the replicas, to 3 or more. A number here would undo it at each apply.
  selector:
    matchLabels: { app: bidcast }
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 25% }
  template:
    metadata:
      labels: { app: bidcast }
      annotations: { prometheus.io/scrape: "true", prometheus.io/port: "8000" }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # They would set BIDCAST_PORT.
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app: bidcast }
      containers:
        - name: bidcast
          image: bidcast
          env:
            - { name: BIDCAST_PORT, value: "8000" }
            - { name: BIDCAST_DRAIN, value: "10" } # long enough for every node to stop routing here
            - name: BIDCAST_TOKEN
              valueFrom:
                secretKeyRef: { name: bidcast, key: token }
          ports:
            - { name: http, containerPort: 8000 }
          resources: # One worker starts for each whole CPU of the limit.
            requests: { cpu: "2", memory: 1Gi }
            limits: { cpu: "2", memory: 1Gi }
          startupProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 1
            failureThreshold: 60
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 2
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 10
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts: # The folder, not a subPath: a file mounted by itself never shows its replacement.
            - { name: models, mountPath: /models, readOnly: true }
      volumes:
        - name: models
          persistentVolumeClaim: { claimName: bidcast-models, readOnly: true }
