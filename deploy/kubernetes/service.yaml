apiVersion: v1
kind: Service
metadata:
  name: bidcast
spec:
  selector: { app: bidcast }
  ports:
    - { name: http, port: 8000, targetPort: http }
