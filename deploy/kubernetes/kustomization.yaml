# Push the image, name it below, create the Secret and the volume claim (docs/operations.md), then: kubectl apply -k .
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [deployment.yaml, service.yaml, scaling.yaml]
images:
  - { name: bidcast, newName: registry.example/bidcast, newTag: 0.1.0 }
